"""Gives each claim of an abstract a verdict, evidence and flags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

from argalign_ray.config.loading import build_settings
from argalign_ray.config.settings import ResourceSettings, VerifySettings, split_resource_options
from argalign_ray.errors import UserError
from argalign_ray.generators.registry import find_generator_type
from argalign_ray.records import Abstract, Record
from argalign_ray.roles.conclusion_detection import infer_conclusions
from argalign_ray.roles.spec import RolesSpec
from argalign_ray.stages.base import RAY_OPTIONS, Stage, map_abstracts
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import Run, find_run
from argalign_ray.verification import claims
from argalign_ray.verification.chat import ChatSpec
from argalign_ray.verification.spec import BUNDLED_DIRECTORY, CAUSAL_SOURCE, JudgeSpec, VerifierSpec
from argalign_ray.verification.verdicts import Verification

_MIN_QUOTED_CONFIDENCE = 0.5
"""A quoted sentence is not evidence if it is in a conclusion inferred with this confidence."""


@dataclass(frozen=True)
class VerificationSpec:
    """The models of a verification, at pinned revisions."""

    settings: VerifySettings
    judge: JudgeSpec
    roles: RolesSpec | None
    """None if no conclusion is known to be missing. A stage then resolves it on first use."""

    @classmethod
    def resolve(
        cls, settings: VerifySettings, infers: bool = False, cache_directory: Location | None = None
    ) -> VerificationSpec:
        """Raises `UserError` if a model is unavailable, or cannot judge claims."""
        name, trusts_code = settings.model, settings.trust_remote_code
        if name is None:
            run: Run | None = Run.open(BUNDLED_DIRECTORY)
        else:
            run = None if find_generator_type(name).is_hosted else find_run(Location.parse(name))
        if run and settings.max_tokens:
            raise UserError("only a chat model has max_tokens; leave that setting out")
        judge: JudgeSpec
        judge = (
            VerifierSpec.from_run(run, trusts_code)
            if run
            else ChatSpec.resolve(settings, cache_directory)
        )
        needs_roles = infers or settings.roles_model
        roles = RolesSpec.resolve(settings.roles_model, trusts_code) if needs_roles else None
        return cls(settings, judge, roles)

    @property
    def memory(self) -> float:
        return self.judge.memory + (self.roles.encoder.memory if self.roles else 0)


class VerifyStage(Stage):
    """`argalign verify` as a callable class for `ray.data.Dataset.map_batches`.

    A row's column `claims` or `claim` states what to check; by default, its conclusion is checked.
    With `full_text=True`, its column `body` holds the article's text.

    Args:
        options: The settings of `verify`, such as `model`, and `device`, `precision` and
            `batch_tokens`.

    Raises:
        UserError: An option is invalid, or a model cannot be loaded.
    """

    run_kind = "verify"

    def __init__(self, **options: Any) -> None:
        resources, values = split_resource_options("VerifyStage", options, *RAY_OPTIONS)
        self._load_models(
            VerificationSpec.resolve(build_settings(VerifySettings, values)), resources
        )

    @classmethod
    def from_spec(cls, spec: VerificationSpec, resources: ResourceSettings) -> Self:
        """Load the model revisions that a driver has pinned."""
        (stage := cls.__new__(cls))._load_models(spec, resources)
        return stage

    def _load_models(self, spec: VerificationSpec, resources: ResourceSettings) -> None:
        self.settings, self.roles, self.resources = spec.settings, spec.roles, resources
        self.judge = spec.judge.load(resources)
        self.judges_causation = CAUSAL_SOURCE in spec.judge.validation

    @property
    def precision(self) -> str:
        return self.judge.model.precision

    def list_aligners(self, stored_names: Sequence[str]) -> Sequence[str]:
        return ()

    def process_records(self, records: Sequence[Record]) -> list[Record]:
        assigner = claims.ClaimAssigner(full_text=self.settings.full_text)
        records = map_abstracts(self._find_conclusions, list(assigner(records)))
        return map_abstracts(self._judge_abstracts, records)

    def _find_conclusions(self, abstracts: list[Abstract]) -> list[Record]:
        results: list[Record] = list(abstracts)
        if not (indices := [n for n, item in enumerate(abstracts) if needs_roles_model(item)]):
            return results
        self.roles = self.roles or RolesSpec.resolve(None, self.settings.trust_remote_code)
        texts = [replace(abstracts[index], conclusion=[]) for index in indices]
        for index, result in zip(
            indices, infer_conclusions(texts, self.roles, self.resources), strict=True
        ):
            if not abstracts[index].conclusion:
                results[index] = result
            elif isinstance(result, Abstract) and (result.confidence or 0) > _MIN_QUOTED_CONFIDENCE:
                results[index] = claims.remove_quoted_conclusion(
                    abstracts[index], len(result.premise)
                )
        return results

    def _judge_abstracts(self, abstracts: list[Abstract]) -> list[Record]:
        tasks = [Verification(abstract, self.judges_causation) for abstract in abstracts]
        inputs = [item for task in tasks for item in task.inputs]
        results = iter(self.judge.call_with_model(lambda judge: judge(inputs)))
        return [task.attach_verdicts(list(islice(results, len(task.inputs)))) for task in tasks]


def needs_roles_model(abstract: Abstract) -> bool:
    """Return whether verifying `abstract`, with its claims assigned, must infer a conclusion."""
    return not abstract.conclusion or claims.may_quote_conclusion(abstract)
