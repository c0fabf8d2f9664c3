"""Whether an aligner's selection entails the generated conclusion, or the true one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.corpus.text.notices import contains_notice
from argalign_ray.corpus.text.sentences import split_sentences
from argalign_ray.errors import Unusable
from argalign_ray.metrics.base import Metric
from argalign_ray.records import Abstract
from argalign_ray.verification.inference import (
    EntailmentChecker,
    get_entailment_checker,
    list_assertions,
)
from argalign_ray.verification.spec import VerifierSpec


def format_signature(name: str) -> str:
    """Return a line that identifies the bundled verifier."""
    return f"{name}|verifier:{VerifierSpec.resolve().fingerprint['adapter']}|supported|x100"


@dataclass(frozen=True)
class EntailmentMetric(Metric):
    """100 if the verifier finds every assertion of the conclusion supported, and otherwise 0."""

    max_score = 100

    judges_prediction: bool = field(kw_only=True)
    """If False, the true conclusion is judged."""
    resources: ResourceSettings = field(default_factory=ResourceSettings)

    @classmethod
    def from_name(cls, name: str, label: str, judges_prediction: bool) -> Self:
        metric = name, (name,), (label,), name
        return cls(*metric, decimals=1, uses_model=True, judges_prediction=judges_prediction)

    @property
    def memory(self) -> float:
        return VerifierSpec.resolve().memory

    def resolve(self, resources: ResourceSettings) -> Self:
        return replace(self, signature=format_signature(self.name), resources=resources)

    @cached_property
    def _checker(self) -> EntailmentChecker:
        return get_entailment_checker(self.resources)

    def score_predictions(
        self, abstracts: Sequence[Abstract], aligner: str | None = None
    ) -> list[list[float] | Unusable]:
        groups = {}
        for index, abstract in enumerate(abstracts):
            selected = abstract.selected[aligner] if aligner else range(len(abstract.premise))
            premises = [abstract.premise[position] for position in selected]
            if premises and (sentences := self._list_sentences(abstract, premises)):
                groups[index] = list_assertions(sentences, premises)
        results = dict(zip(groups, self._checker.check_groups(list(groups.values())), strict=True))
        values = (results.get(index, False) for index in range(len(abstracts)))
        return [value if isinstance(value, Unusable) else [100.0 * value] for value in values]

    def _list_sentences(self, abstract: Abstract, premises: list[str]) -> list[str]:
        """Return the conclusion's sentences, without a publisher's notices."""
        if not self.judges_prediction:
            sentences = abstract.conclusion
        elif abstract.prediction == " ".join(premises):  # The splitter may divide it differently.
            sentences = premises
        else:
            sentences = split_sentences(abstract.prediction or "")
        return [text for text in sentences if not contains_notice(text)]
