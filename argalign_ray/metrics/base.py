"""The interface of a metric that scores each prediction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import Unusable
from argalign_ray.records import Abstract


@dataclass(frozen=True)
class Metric:
    """A metric's description. A subclass implements `score_predictions`.

    Instances are pickled for Ray workers, so a model is loaded on first use, and
    stays loaded as long as that instance exists.
    """

    name: str
    columns: tuple[str, ...]
    """The JSON key of each value in a row of scores."""
    labels: tuple[str, ...]
    """The table header of each column."""
    signature: str
    """Identifies the implementation and its settings."""
    higher_is_better: bool = True
    decimals: int = 3
    """The number of decimal places in tables."""
    short_labels: tuple[str, ...] = ()
    """Abbreviations for compound headers; `labels` by default."""
    uses_model: bool = False
    """If so, it is slow, and `signature` determines its scores, so stored ones are reused."""

    max_score: ClassVar[float | None] = None
    """The first column's upper bound, if scores often reach it."""

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    @property
    def memory(self) -> float:
        """The estimated size of its loaded model, in bytes."""
        return 0

    def resolve(self, resources: ResourceSettings) -> Self:
        """Return a copy for `resources`, with its final `signature` and no model loaded."""
        return self

    def score_predictions(
        self, abstracts: Sequence[Abstract], aligner: str | None = None
    ) -> Sequence[list[float] | Unusable]:
        """Score each `abstract.prediction`: one row per abstract, one value per column.

        Args:
            abstracts: Each has a prediction.
            aligner: Whose selection the generator read; None for the whole premise.
        """
        raise NotImplementedError

    def get_skip_reason(self, abstract: Abstract) -> str | None:
        """Return the reason why no prediction for `abstract` can be scored, or None."""
        return None


class Column(NamedTuple):
    """One column of a metric."""

    name: str
    label: str
    short_label: str
    number_format: str
    sign: int
    """1 if higher is better, and -1 if lower is better."""


def list_columns(metrics: Iterable[Metric]) -> list[Column]:
    """Return the columns of `metrics`, in the order of a row of scores."""
    return [
        Column(*names, f".{metric.decimals}f", metric.sign)
        for metric in metrics
        for names in zip(
            metric.columns, metric.labels, metric.short_labels or metric.labels, strict=True
        )
    ]


def get_skip_reason(metrics: Iterable[Metric], abstract: Abstract) -> str | None:
    """Return the first reason that one of `metrics` gives for not scoring `abstract`, or None."""
    return next(filter(None, (metric.get_skip_reason(abstract) for metric in metrics)), None)
