"""A metric that calls a user's function."""

import math
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from argalign_ray.errors import UserError
from argalign_ray.metrics.base import Metric
from argalign_ray.records import Abstract


@dataclass(frozen=True)
class FunctionMetric(Metric):
    function: Callable[[str, Abstract], Any] = field(kw_only=True, hash=False)

    @classmethod
    def from_function(cls, name: str, function: Callable[[str, Abstract], Any]) -> FunctionMetric:
        """Wrap `function(prediction, abstract)`, which may have a `higher_is_better` attribute."""
        higher_is_better = bool(getattr(function, "higher_is_better", True))
        signature = f"{name}|mean|better:{'higher' if higher_is_better else 'lower'}"
        return cls(name, (name,), (name,), signature, higher_is_better, function=function)

    def score_predictions(
        self, abstracts: Sequence[Abstract], aligner: str | None = None
    ) -> list[list[float]]:
        """Raises UserError if the function returns anything but a finite number."""
        return [[self._score_prediction(abstract)] for abstract in abstracts]

    def _score_prediction(self, abstract: Abstract) -> float:
        # The function gets a copy, so that it cannot change the input of a later metric.
        copy = replace(abstract, premise=[*abstract.premise], conclusion=[*abstract.conclusion])
        value = self.function(abstract.prediction or "", copy)
        # A tensor with several elements raises RuntimeError or ValueError.
        with suppress(TypeError, ValueError, OverflowError, RuntimeError):
            if math.isfinite(value):
                return float(value)
        result = f"{' '.join(reprlib.repr(value).split())} for the abstract {abstract.id}"
        raise UserError(f"the metric {self.name} returned {result}; return a finite number")
