"""The aligners of one run, loaded once and applied together."""

import math
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from argalign_ray.aligners.base import Aligner, AlignerResult, Scores
from argalign_ray.aligners.custom import call_custom_aligner
from argalign_ray.aligners.registry import ALIGNERS, get_aligner_type
from argalign_ray.aligners.selection import select_top_k
from argalign_ray.config.settings import PAPER_SCORING_MODEL, AlignSettings, ResourceSettings
from argalign_ray.errors import Unusable, UserError
from argalign_ray.models import hub
from argalign_ray.models.cpu_fallback import CpuFallback
from argalign_ray.records import Abstract, Record
from argalign_ray.roles.spec import RolesSpec
from argalign_ray.verification.spec import VerifierSpec


@dataclass(frozen=True)
class AlignerEnsembleSpec:
    """Settings with their models pinned to revisions. Small enough to send to every worker."""

    settings: AlignSettings
    scoring: hub.ModelRef | None
    embedding: hub.ModelRef | None
    roles: RolesSpec | None
    verifier: VerifierSpec | None = None

    @classmethod
    def resolve(cls, settings: AlignSettings, infers: bool = False) -> AlignerEnsembleSpec:
        """Pin the models of `settings.aligners`, and with `infers` the roles model too."""
        scoring = embedding = roles = verifier = None
        models = {get_aligner_type(name).model for name in settings.aligners}
        if "scoring" in models:
            scoring = hub.resolve_model(settings.scoring_model, settings.trust_remote_code)
            if not scoring.is_causal:
                cause = f"{scoring.name} is not a causal language model, which npmi and nppl need"
                raise UserError(f"{cause}; name one such as {PAPER_SCORING_MODEL}")
        if "embedding" in models:
            embedding = hub.resolve_model(settings.embedding_model, settings.trust_remote_code)
        if infers or "roles" in models:
            roles = RolesSpec.resolve(settings.roles_model, settings.trust_remote_code)
        if "verifier" in models:
            verifier = VerifierSpec.resolve(settings.verifier_model, settings.trust_remote_code)
        return cls(settings, scoring, embedding, roles, verifier)

    @property
    def memory(self) -> float:
        """An upper estimate of one worker's memory, in bytes."""
        models = self.scoring, self.embedding, self.roles and self.roles.encoder, self.verifier
        return sum(model.memory for model in models if model)

    @property
    def fingerprint(self) -> dict[str, Any]:
        names = self.settings.aligners
        values: dict[str, Any] = {}
        if (
            any(get_aligner_type(name).has_threshold for name in names)
            and not self.settings.exact_k
        ):
            values["evidence_only"] = True
        if self.verifier:
            values["verifier_model"] = self.verifier.fingerprint["adapter"]
        uses_seed = any(get_aligner_type(name).setting == "seed" for name in names)
        return values | {
            "aligners": sorted(names),
            "k": self.settings.k,
            "seed": self.settings.seed if uses_seed else None,
            "scoring_model": self.scoring and self.scoring.identity,
            "embedding_model": self.embedding and self.embedding.identity,
            "roles_model": self.roles and self.roles.digest,
        }


class AlignerEnsemble:
    """Runs the built-in aligners and the user's functions in `spec.settings.aligners`.

    For any other name there, the abstracts must already have scores, which are kept.
    """

    def __init__(self, spec: AlignerEnsembleSpec, resources: ResourceSettings) -> None:
        self.settings = spec.settings
        self._functions: dict[str, Callable[[Abstract], Scores]] = {}
        self._aligners: dict[str, Aligner | CpuFallback[Aligner]] = {}
        for name in self.settings.aligners:
            if name in self.settings.custom_aligners:
                function = self.settings.custom_aligners[name]
                self._functions[name] = partial(call_custom_aligner, name, function)
            elif (entry := ALIGNERS.get(name)) and not entry.setting:
                self._functions[name] = import_factory(name)
            elif entry and entry.factory not in self._aligners:
                argument = getattr(spec, entry.model) if entry.model else self.settings.seed
                load = partial(import_factory(name), argument)
                if isinstance(argument, hub.ModelRef):
                    self._aligners[entry.factory] = CpuFallback(argument.name, load, resources)
                else:
                    self._aligners[entry.factory] = load(resources)

    @property
    def aligners(self) -> list[Aligner]:
        """The loaded aligners, other than plain functions."""
        aligners = self._aligners.values()
        return [item.model if isinstance(item, CpuFallback) else item for item in aligners]

    @property
    def precision(self) -> str:
        return ", ".join(sorted({item.precision for item in self.aligners if item.precision}))

    def __call__(
        self, abstracts: Sequence[Abstract], k: int | None = None, names: Sequence[str] = ()
    ) -> list[Record]:
        """Return each abstract with its scores and selections, in order.

        An abstract that one aligner cannot score is skipped for all, so that they are comparable.

        Args:
            abstracts: Each must have a conclusion.
            k: Overrides the setting.
            names: A subset of the aligners; all by default.
        """
        k, names, columns = k or self.settings.k, names or self.settings.aligners, []
        for factory, aligner in self._aligners.items():
            if group := [name for name in names if get_aligner_type(name).factory == factory]:
                score = partial(_score_under_names, group, abstracts, k)
                if isinstance(aligner, CpuFallback):
                    columns.append(aligner.call_with_model(score))
                else:
                    columns.append(score(aligner))
        rows = zip(abstracts, *columns, strict=True)
        return [self._select_sentences(*row, k=k, names=names) for row in rows]

    def _select_sentences(
        self, abstract: Abstract, *results: Any, k: int, names: Sequence[str]
    ) -> Record:
        if error := next((result for result in results if isinstance(result, Unusable)), None):
            return abstract.to_skip(error)
        scores = {name: values for result in results for name, values in result.items()}
        function_names = (name for name in names if name in self._functions)
        try:
            scores |= {name: self._functions[name](abstract) for name in function_names}
        except Unusable as error:
            return abstract.to_skip(error)
        values, selected = {}, dict(abstract.selected)
        for name in names:
            values[name] = scores[name].values.tolist() if name in scores else abstract.scores[name]
            if name in scores:
                selected[name] = select_indices(scores[name], k, self.settings.exact_k)
        return replace(abstract, scores=values, selected=selected, prediction=None)


def import_factory(name: str) -> Any:
    """Return the `factory` of the built-in aligner `name`."""
    return pkgutil.resolve_name(f"{__package__}.{ALIGNERS[name].factory}")


def _score_under_names(
    names: Sequence[str], abstracts: Sequence[Abstract], k: int, aligner: Aligner
) -> Sequence[AlignerResult]:
    aligner.names = names
    return aligner.score(abstracts, k)


def select_indices(scores: Scores, k: int, exact_k: bool = True) -> list[int]:
    """Return the top k indices, ascending. Without `exact_k`, the threshold applies too."""
    ranking = scores.ranking_scores
    indices = select_top_k(ranking, len(ranking) if scores.keep_all else k)
    if exact_k or scores.threshold == -math.inf:
        return indices
    return [index for index in indices if ranking[index] > scores.threshold]
