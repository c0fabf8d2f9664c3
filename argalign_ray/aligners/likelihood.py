"""npmi and nppl, both from one pass of a causal language model."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from argalign_ray.aligners.logprob import LogProbability
from argalign_ray.aligners.mixed_precision import BoundedScores, ModelAligner
from argalign_ray.aligners.selection import Floats
from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import Unusable
from argalign_ray.kernels.exact_precision import choose_device_and_precision
from argalign_ray.kernels.precision import SPLIT_FLOAT16
from argalign_ray.models import hub, tokenization
from argalign_ray.models.devices import get_context_length
from argalign_ray.models.tokenization import BYTES_PER_TOKEN, TokenIds, count_tokens, pack_token_ids
from argalign_ray.records import Abstract

# Rounding errors of single tokens add up like a random walk. These bound the error of a sum of
# log-probabilities, in nats, over the square root of its length; docs/aligners.md has the method.
ERROR_BOUNDS = {"bfloat16": 0.08, "float16": 0.02, SPLIT_FLOAT16: 1e-3, "float32": 2e-4}


def compute_npmi(joint: Floats, conclusion: Floats, premise: Floats) -> Floats:
    """Normalised pointwise mutual information, from three log-probabilities."""
    # The paper prints this with other signs; this form gives its released selections.
    return (joint - conclusion - premise) / -joint


class TokenizedPair(NamedTuple):
    joint: TokenIds
    conclusion: TokenIds
    premise: TokenIds
    word_count: int


class LikelihoodAligner(ModelAligner[TokenizedPair]):
    """nppl's ranking score is the joint log-probability per word."""

    chunk_size = 64

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        names: Sequence[str],
        precision: str,
        batch_tokens: int | None = None,
    ) -> None:
        default_batch_tokens = 4096 if model.device.type == "cpu" else 65536
        super().__init__(model.device, precision, batch_tokens or default_batch_tokens)
        self.names = names
        self.tolerances = {"npmi": 0.0035, "nppl": 0.035}
        self.tokenizer = tokenization.CachingTokenizer(tokenizer, split_special_tokens=True)
        self.context_length = get_context_length(model.config, tokenizer)
        self.vocabulary_size = model.config.get_text_config().vocab_size
        self.log_probability = LogProbability(model, precision, self.context_length)
        # Keep a start token if the tokenizer adds one (LLaMA), and never an end token.
        first_id = tokenizer("a")["input_ids"][0]
        self.prefix = pack_token_ids([first_id] * (first_id == tokenizer.bos_token_id))

    def build_pairs(self, abstracts: Sequence[Abstract]) -> list[list[TokenizedPair] | Unusable]:
        texts = [text for item in abstracts for text in (item.conclusion_text, *item.premise)]
        encoded = iter(self.tokenizer.encode_texts(texts))
        text_pairs = []
        for abstract in abstracts:
            conclusion, *premises = islice(encoded, 1 + len(abstract.premise))
            text_pairs += [(conclusion, premise) for premise in premises]
        joints = self.tokenizer.join_texts(text_pairs)
        pairs = (
            TokenizedPair(
                self.prefix + joint,
                self.prefix + conclusion.token_ids,
                self.prefix + premise.token_ids,
                conclusion.text.count(" ") + premise.text.count(" ") + 2,
            )
            for joint, (conclusion, premise) in zip(joints, text_pairs, strict=True)
        )
        return [self._check_length(list(islice(pairs, len(item.premise)))) for item in abstracts]

    def _check_length(self, group: list[TokenizedPair]) -> list[TokenizedPair] | Unusable:
        length = max(len(pair.joint) for pair in group) // BYTES_PER_TOKEN
        if length <= (limit := self.context_length):
            return group
        detail = f"the conclusion and one sentence are {length} tokens; the limit is {limit}"
        return Unusable("longer than the model's context", detail)

    def run_model(self, pairs: list[TokenizedPair]) -> torch.Tensor:
        sizes, previous, has_npmi = [], None, "npmi" in self.names
        for joint, conclusion, premise, _ in pairs:
            shared = len(conclusion) if conclusion == previous else 0
            sizes.append((len(joint) - shared + len(premise) * has_npmi) // BYTES_PER_TOKEN)
            previous = conclusion
        batches = self.budget.iterate_batches(self._score_batch, pairs, sizes, padded=False)
        return torch.cat([totals for _, totals in batches])

    def _score_batch(self, pairs: list[TokenizedPair]) -> torch.Tensor:
        rows = [pair[:3] if "npmi" in self.names else pair[:1] for pair in pairs]
        totals = self.log_probability([sequence for row in rows for sequence in row])
        return totals.view(len(pairs), -1)

    def compute_scores(
        self, pairs: list[TokenizedPair], outputs: Floats, precision: str
    ) -> BoundedScores:
        joint_ids, _, premise_ids, word_counts = zip(*pairs, strict=True)
        joint, words, unit_bound = outputs[:, 0], np.array(word_counts), ERROR_BOUNDS[precision]
        joint_bound = unit_bound * np.sqrt(count_tokens(joint_ids))
        columns = {"nppl": (joint / words, joint_bound / words)}
        if "npmi" in self.names:
            # The conclusion's own error cancels in the numerator; the premise counts twice.
            premise_bound = unit_bound * np.sqrt(2 * count_tokens(premise_ids))
            score = compute_npmi(*outputs.T)
            columns["npmi"] = score, np.hypot(premise_bound, score * joint_bound) / -joint
        scores, bounds = zip(*(columns[name] for name in self.names), strict=True)
        return np.stack(scores, axis=1), np.stack(bounds, axis=1)

    def convert_to_reported_score(self, name: str, ranking_scores: Floats) -> Floats:
        if name == "npmi":
            return ranking_scores
        # Text without spaces is one very long word, whose perplexity would overflow.
        return np.exp(np.minimum(-ranking_scores, 700)) / self.vocabulary_size


def load_likelihood(model: hub.ModelRef, resources: ResourceSettings) -> LikelihoodAligner:
    """Load the causal language model behind npmi and nppl."""
    device, precision = choose_device_and_precision(model, resources)
    network = hub.load_pretrained(AutoModelForCausalLM.from_pretrained, model, dtype="float32")
    tokenizer = hub.load_pretrained(AutoTokenizer.from_pretrained, model)
    names, batch_tokens = ["npmi", "nppl"], resources.batch_tokens
    return LikelihoodAligner(network.to(device), tokenizer, names, precision, batch_tokens)
