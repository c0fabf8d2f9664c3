"""BERTScore F1 (Zhang et al., 2020), rescaled, against the best of several references."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.metrics.base import Metric
from argalign_ray.models import hub
from argalign_ray.records import Abstract

if TYPE_CHECKING:
    from torch import Tensor

_LAYER_AND_BASELINE = {"roberta-large": (17, 0.83122575), "roberta-base": (10, 0.814463)}
"""As in the bert-score package. A baseline is the mean F1 of unrelated sentences."""
_MAX_CACHED_TOKENS = 100_000


def format_signature(model: str) -> str:
    """Return a line that identifies the model and the settings."""
    return f"bertscore|{model}|layer:{_LAYER_AND_BASELINE[model][0]}|f1|rescaled|best-ref"


class BertScorer:
    """Caches the vectors of references, since every system is scored against the same ones."""

    def __init__(self, model: str, device: str = "auto") -> None:
        from argalign_ray.backends.token_encoder import TokenEncoder

        layer, self._baseline = _LAYER_AND_BASELINE[model]
        self._encoder = TokenEncoder(hub.resolve_model(f"FacebookAI/{model}"), device, layer)
        self._cache: dict[str, Tensor] = {}
        self._cached_token_count = 0

    def score_outputs(
        self, outputs: Sequence[str], references: Sequence[Sequence[str]]
    ) -> list[float]:
        """Return the score of each output. An empty output scores 0, as unrelated text does."""
        reference_texts = dict.fromkeys(text for group in references for text in group)
        texts = [
            text for text in dict.fromkeys(outputs) | reference_texts if text not in self._cache
        ]
        encoded = zip(texts, self._encoder.encode_texts(texts), strict=True)
        vectors = {text: rows / rows.norm(dim=1, keepdim=True) for text, rows in encoded}
        for text in reference_texts:
            if text in vectors and self._cached_token_count < _MAX_CACHED_TOKENS:
                self._cache[text] = vectors[text]
                self._cached_token_count += len(vectors[text])
        vectors = self._cache | vectors
        return [
            max(self._compute_f1(vectors[output], vectors[text]) for text in group)
            for output, group in zip(outputs, references, strict=True)
        ]

    def _compute_f1(self, output: Tensor, reference: Tensor) -> float:
        if min(len(output), len(reference)) == 2:  # Only the start and end tokens.
            return 0
        cosines = output @ reference.T
        precision, recall = cosines.amax(1)[1:-1].mean(), cosines.amax(0)[1:-1].mean()
        f1 = float(2 * precision * recall / (precision + recall))
        return (f1 - self._baseline) / (1 - self._baseline)


@dataclass(frozen=True)
class BertScoreMetric(Metric):
    model: str = field(kw_only=True)
    device: str = "auto"

    @classmethod
    def from_model(cls, name: str, label: str, model: str) -> Self:
        return cls(name, (name,), (label,), format_signature(model), uses_model=True, model=model)

    @property
    def memory(self) -> float:
        return hub.resolve_model(f"FacebookAI/{self.model}").memory

    def resolve(self, resources: ResourceSettings) -> Self:
        return replace(self, device=resources.device)

    @cached_property
    def _scorer(self) -> BertScorer:
        return BertScorer(self.model, self.device)

    def score_predictions(
        self, abstracts: Sequence[Abstract], aligner: str | None = None
    ) -> list[list[float]]:
        outputs = [abstract.prediction or "" for abstract in abstracts]
        references = [[abstract.conclusion_text] for abstract in abstracts]
        return [[score] for score in self._scorer.score_outputs(outputs, references)]
