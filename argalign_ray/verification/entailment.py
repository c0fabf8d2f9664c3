"""Judges claims with a trained verifier. Verdicts and evidence are those of float32."""

from collections.abc import Sequence

import torch

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import Unusable
from argalign_ray.kernels.exact_precision import choose_device_and_precision
from argalign_ray.kernels.layers import replace_layers
from argalign_ray.kernels.precision import use_precision
from argalign_ray.models.allocator import retain_freed_memory
from argalign_ray.models.batching import TokenBudget
from argalign_ray.records import INSUFFICIENT, VERDICTS
from argalign_ray.verification.network import EncodedPair, VerifierNetwork
from argalign_ray.verification.retrieval import select_sentences
from argalign_ray.verification.spec import ClaimInput, Judgement, VerifierSpec

_EVIDENCE_LOGIT = -1.0
"""A sentence is evidence if its logit is above this."""
_BEST_EVIDENCE_LOGIT = -4.0
"""The same for the best sentence of a supported or contradicted claim."""
_MIN_MARGIN = 1e-3
_VERDICT_MARGIN, _EVIDENCE_MARGIN = 0.2, 0.04
"""A 16-bit result is computed again in float32 if a logit is this close to changing it.

They are seven times the largest errors of emulated bfloat16 on 40 claims.
"""

type _Logits = tuple[list[float], list[float]]
"""Those of `VERDICTS`, and those of the sentences."""


class EntailmentJudge:
    """A loaded verifier."""

    def __init__(self, spec: VerifierSpec, resources: ResourceSettings) -> None:
        self.device, self.precision = choose_device_and_precision(spec.base, resources)
        self.network = VerifierNetwork(spec.base)
        self.network.merge_weights(spec.weights)
        self.network.move_encoder(self.device)
        replace_layers(self.network.encoder.base_model, self.precision)
        default_tokens = 768 if self.device.type == "cpu" else 16384
        self.budget = TokenBudget(resources.batch_tokens or default_tokens)

    @torch.no_grad()
    @retain_freed_memory()
    def __call__(self, inputs: Sequence[ClaimInput]) -> list[Judgement | Unusable]:
        encoded = list(map(self.encode_claim, inputs))
        pairs = [pair for pair in encoded if not isinstance(pair, Unusable)]
        logits = self._compute_logits(pairs, self.precision)
        if self.precision != "float32":
            close = [index for index, item in enumerate(logits) if _is_close_call(item)]
            exact = self._compute_logits([pairs[index] for index in close], "float32")
            for index, item in zip(close, exact, strict=True):
                logits[index] = item
        results = map(self._build_judgement, pairs, logits, strict=True)
        return [pair if isinstance(pair, Unusable) else next(results) for pair in encoded]

    def encode_claim(self, item: ClaimInput) -> EncodedPair | Unusable:
        logits = self.network.ranker([self.network.extractor.extract_features(*item)]).tolist()
        try:
            return self.network.encode_pair(*item, select_sentences(logits), logits)
        except Unusable as error:
            return error

    def _compute_logits(self, pairs: list[EncodedPair], precision: str) -> list[_Logits]:
        def run_batch(batch: list[EncodedPair]) -> list[_Logits]:
            verdicts, sentences = (logits.tolist() for logits in self.network(batch))
            rows = zip(batch, verdicts, sentences, strict=True)
            return [(first, second[: len(pair.indices)]) for pair, first, second in rows]

        lengths = [len(pair.token_sentences) for pair in pairs]
        with use_precision(precision, self.device):
            return self.budget.map_batches(run_batch, pairs, lengths, padded=True)

    def _build_judgement(self, pair: EncodedPair, logits: _Logits) -> Judgement:
        verdicts, sentences = map(torch.tensor, logits)
        is_evidence = sentences > _EVIDENCE_LOGIT
        if VERDICTS[verdicts.argmax()] != INSUFFICIENT and sentences.max() > _BEST_EVIDENCE_LOGIT:
            is_evidence[sentences.argmax()] = True
        rows = zip(pair.indices, sentences.sigmoid().tolist(), is_evidence.tolist(), strict=True)
        evidence = {index: score for index, score, is_kept in rows if is_kept}
        margins = torch.tensor(pair.ranker_logits) - _EVIDENCE_LOGIT
        read_margins = sentences - _EVIDENCE_LOGIT
        margins[pair.indices] = read_margins.clamp(min=_MIN_MARGIN).where(is_evidence, read_margins)
        probabilities = (verdicts / self.network.temperature).softmax(0).tolist()
        return Judgement(probabilities, evidence, margins.tolist())


def _is_close_call(logits: _Logits) -> bool:
    """Also True if a logit is not finite, as after an overflow in float16."""
    (first, second, _), sentences = (sorted(values, reverse=True) for values in logits)
    gaps = [abs(logit - _EVIDENCE_LOGIT) for logit in sentences]
    gaps.append(abs(sentences[0] - _BEST_EVIDENCE_LOGIT))
    if sentences[0] < _EVIDENCE_LOGIT and len(sentences) > 1:
        gaps.append((sentences[0] - sentences[1]) / 2)
    return not (first - second > _VERDICT_MARGIN and all(gap > _EVIDENCE_MARGIN for gap in gaps))
