"""ROUGE as the paper computes it: rouge-score's F1, unstemmed, averaged over abstracts.

This module uses rouge-score's tokenizer but not its scorer, which is too slow for the oracle's
hundreds of predictions per conclusion.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from itertools import pairwise

from rouge_score.tokenize import tokenize

from argalign_ray.metrics.base import Metric
from argalign_ray.records import Abstract

ROUGE_COLUMNS = ("rouge1", "rouge2", "rougeL")
ROUGE_OBJECTIVES = ("mean", *ROUGE_COLUMNS)
UNSCORABLE = "conclusion without Latin letters or digits"


class RougeReference:
    """Scores predictions against one reference."""

    def __init__(self, reference: str) -> None:
        self.tokens: list[str] = tokenize(reference, None)
        self.unigrams, self.bigrams = Counter(self.tokens), Counter(pairwise(self.tokens))
        self.position_masks: dict[str, int] = defaultdict(int)
        for index, token in enumerate(self.tokens):
            self.position_masks[token] |= 1 << index

    @property
    def can_score(self) -> bool:
        """rouge-score keeps only a-z and digits, so other scripts score 0 against themselves."""
        return bool(self.tokens)

    def __call__(self, prediction: str) -> list[float]:
        """Return F1 scores from 0 to 100, in the order of `ROUGE_COLUMNS`."""
        tokens = tokenize(prediction, None)
        unigrams, bigrams = Counter(tokens), Counter(pairwise(tokens))
        token_count = len(tokens) + len(self.tokens)
        return [
            _compute_f1((unigrams & self.unigrams).total(), token_count),
            _compute_f1((bigrams & self.bigrams).total(), bigrams.total() + self.bigrams.total()),
            _compute_f1(self._compute_lcs_length(tokens), token_count),
        ]

    def _compute_lcs_length(self, tokens: list[str]) -> int:
        # Bit-parallel LCS: `row` is a row of the DP table, with a 0 bit where its value increases.
        row = mask = (1 << len(self.tokens)) - 1
        for token in tokens:
            matches = row & self.position_masks.get(token, 0)
            row = ((row + matches) | (row - matches)) & mask
        return len(self.tokens) - row.bit_count()


class RougeMetric(Metric):
    def score_predictions(
        self, abstracts: Sequence[Abstract], aligner: str | None = None
    ) -> list[list[float]]:
        return [RougeReference(item.conclusion_text)(item.prediction or "") for item in abstracts]

    def get_skip_reason(self, abstract: Abstract) -> str | None:
        # Equivalent to `RougeReference.can_score`, without tokenizing the conclusion.
        return None if re.search("[a-z0-9]", abstract.conclusion_text.lower()) else UNSCORABLE


ROUGE = RougeMetric(
    name="rouge",
    columns=ROUGE_COLUMNS,
    labels=("ROUGE-1", "ROUGE-2", "ROUGE-L"),
    signature=f"rouge-score:{version('rouge-score')}|f1|stem:no|mean|x100",
    decimals=2,
    short_labels=("R-1", "R-2", "R-L"),
)


def get_ranking_score(scores: Sequence[float], metric: str) -> float:
    """Return the value that the oracle maximizes; `metric` is one of `ROUGE_OBJECTIVES`."""
    return sum(scores) / len(scores) if metric == "mean" else scores[ROUGE_COLUMNS.index(metric)]


def _compute_f1(match_count: int, total_count: int) -> float:
    return 200 * match_count / total_count if match_count else 0.0
