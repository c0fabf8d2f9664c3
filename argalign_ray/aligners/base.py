"""The interface of an aligner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from argalign_ray.aligners.selection import Floats
from argalign_ray.errors import Unusable
from argalign_ray.records import Abstract


@dataclass(frozen=True)
class Scores:
    """One aligner's scores for the premise sentences of one abstract."""

    values: Floats
    """The reported scores."""
    ranking_scores: Floats
    """The same ranking, with higher as better."""
    keep_all: bool = False
    threshold: float = -math.inf
    """Only a sentence with a higher ranking score is selected, unless `exact_k` is set."""


AlignerResult = dict[str, Scores] | Unusable
"""One abstract's scores by aligner name, or the reason that it cannot be scored."""


class Aligner(Protocol):
    """Scores sentences under one name, or under several that come from the same pass."""

    names: Sequence[str]
    """The names to score under. The ensemble sets them before each call."""

    @property
    def precision(self) -> str | None: ...

    def score(self, abstracts: Sequence[Abstract], k: int) -> Sequence[AlignerResult]:
        """Return each abstract's scores by name. They must be exact at the top-k threshold."""
