"""Decides whether sentences entail a text, with the bundled verifier."""

from collections.abc import Sequence
from functools import cached_property
from weakref import WeakValueDictionary

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.corpus.text.stated import normalize_sentence
from argalign_ray.errors import Unusable
from argalign_ray.models.cpu_fallback import CpuFallback
from argalign_ray.verification.spec import ClaimInput, Judge, Judgement, VerifierSpec
from argalign_ray.verification.wording import (
    FINDING,
    classify_claim,
    split_predicates,
    strip_citations,
)

_MAX_CACHE_SIZE = 500_000
_checkers: WeakValueDictionary[ResourceSettings, EntailmentChecker] = WeakValueDictionary()


def get_entailment_checker(resources: ResourceSettings) -> EntailmentChecker:
    """Return a checker that callers share, until the last of them drops its reference."""
    return _checkers.setdefault(resources, EntailmentChecker(resources))


def list_assertions(sentences: Sequence[str], premises: Sequence[str]) -> list[ClaimInput]:
    """Return what `premises` must support to entail `sentences`: each predicate of each finding.

    Without a finding, every sentence counts. A copy of a premise needs no check.
    """
    findings = [text for text in sentences if classify_claim(text) == FINDING] or sentences
    copies = set(map(normalize_sentence, premises))
    claims = (strip_citations(text) for text in findings if normalize_sentence(text) not in copies)
    return [ClaimInput(part, premises) for text in claims for part in split_predicates(text)]


class EntailmentChecker:
    """Loads the verifier on first use, and judges each distinct input once."""

    def __init__(self, resources: ResourceSettings) -> None:
        self.resources = resources
        self._results: dict[int, bool | Unusable] = {}

    @cached_property
    def _judge(self) -> CpuFallback[Judge]:
        return VerifierSpec.resolve().load(self.resources)

    def judge_claims(self, inputs: Sequence[ClaimInput]) -> list[Judgement | Unusable]:
        """Return the verifier's results, without caching them."""
        return self._judge.call_with_model(lambda judge: judge(inputs))

    def check_claims(self, inputs: Sequence[ClaimInput]) -> list[bool | Unusable]:
        """Return whether each claim's verdict is `supported`."""
        if len(self._results) > _MAX_CACHE_SIZE:
            self._results.clear()
        keys = [hash((item.claim, *item.sentences)) for item in inputs]
        pairs = zip(keys, inputs, strict=True)
        if pending := {key: item for key, item in pairs if key not in self._results}:
            results = self.judge_claims(list(pending.values()))
            for key, result in zip(pending, results, strict=True):
                self._results[key] = result if isinstance(result, Unusable) else result.is_supported
        return [self._results[key] for key in keys]

    def check_groups(self, groups: Sequence[Sequence[ClaimInput]]) -> list[bool | Unusable]:
        """Return whether all claims of each group are supported, up to the first that is not."""
        results: list[bool | Unusable] = [True] * len(groups)
        for position in range(max(map(len, groups), default=0)):
            indices = [
                index
                for index, group in enumerate(groups)
                if results[index] is True and position < len(group)
            ]
            checked = self.check_claims([groups[index][position] for index in indices])
            for index, result in zip(indices, checked, strict=True):
                results[index] = result
        return results
