"""The tasks of a grid, and the path of each in the grid's directory. Equal tasks share a path."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

from argalign_ray.aligners.registry import ALIGNERS, is_baseline
from argalign_ray.config.grids import GridSettings
from argalign_ray.config.loading import build_settings, flatten_keys, nest_value
from argalign_ray.config.presets import build_train_settings
from argalign_ray.config.settings import GenerateSettings, TrainSettings
from argalign_ray.errors import UserError
from argalign_ray.generators.copy import is_copy
from argalign_ray.generators.registry import resolve_generator
from argalign_ray.metrics.registry import METRICS
from argalign_ray.metrics.rouge import ROUGE_OBJECTIVES
from argalign_ray.pipelines.oracle import reject_hosted_model

Choice = dict[str, Any]
"""One value for each searched setting."""

_ALIGNERS_WITH_SEPARATE_MODEL = ("first", "full")
_GRID_LEVEL_KEYS = {
    "k",
    "seed",
    "aligner",
    "scoring_model",
    "embedding_model",
    "roles_model",
    "verifier_model",
}
# Validation losses are comparable only on the same tokens, and do not depend on decoding.
_UNSEARCHABLE_KEYS = {"model", "validation_share", "beams", "max_tokens"}


@dataclass(frozen=True)
class AlignmentTask:
    aligners: list[str]
    seed: int
    part: str
    path: str


@dataclass(frozen=True)
class TrainingTask:
    generator: str
    aligner: str
    seed: int
    choice: Choice
    path: str


@dataclass(frozen=True)
class Cell:
    generator: str
    aligner: str
    seed: int | None
    """None if no seed could change the result."""
    model: str | None
    """The path of the model, if the grid trains it."""
    path: str


@dataclass
class GridPlan:
    """Stored as the manifest's `work`, by field name, so that a report knows what is missing."""

    models: list[TrainingTask] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    oracles: list[Cell] = field(default_factory=list)
    alignments: list[AlignmentTask] = field(default_factory=list)

    @classmethod
    def from_manifest(cls, stored: Mapping[str, Any]) -> GridPlan:
        models = [TrainingTask(**task) for task in stored["models"]]
        cells, oracles = ([Cell(**task) for task in stored[key]] for key in ("cells", "oracles"))
        return cls(models, cells, oracles, [AlignmentTask(**task) for task in stored["alignments"]])


class Grid:
    """A grid's validated settings."""

    def __init__(self, settings: GridSettings) -> None:
        self.settings, oracle = settings, settings.oracle
        self.score_digests: dict[str, str] = {}
        """By custom aligner. It is part of the paths, so a changed function gets new ones."""
        for name in settings.generators:
            try:
                self._validate_generator(name)
            except UserError as error:
                raise UserError(f"generator {name}: {error}") from None
        for name in oracle.generators if oracle else ():
            if name not in settings.generators:
                hint = f"choose from {', '.join(settings.generators)}"
                raise UserError(f"oracle.generators names {name}; {hint}")
            reject_hosted_model(settings.generators[name].model or "")
        if oracle and oracle.metric not in (choices := (*ROUGE_OBJECTIVES, *METRICS)):
            raise UserError(f"oracle.metric is {oracle.metric!r}; choose from {', '.join(choices)}")
        if oracle and "oracle" in settings.aligners:
            raise UserError("a stored aligner and the grid's own would both be `oracle`; drop one")
        if not ((plan := self.plan_tasks({})).cells or plan.oracles):
            raise UserError("`without` leaves no cell in this grid; add an aligner")
        if settings.scheduler and not any(map(self.list_candidates, settings.generators)):
            raise UserError("scheduler has no effect unless a generator has a search; leave it out")

    def _validate_generator(self, name: str) -> None:
        generator = self.settings.generators[name]
        searched = set(flatten_keys(generator.search))
        if keys := _GRID_LEVEL_KEYS & {*generator.train, *generator.generate, *searched}:
            raise UserError(f"the grid sets {min(keys)}; leave it out there")
        if keys := _UNSEARCHABLE_KEYS & searched:
            hint = "make a generator for each value"
            raise UserError(f"validation loss cannot choose {min(keys)}; {hint}")
        if unknown := set(generator.without) - {*ALIGNERS, *self.settings.aligners}:
            raise UserError(f"`without` names an unknown aligner, {min(unknown)}")
        decoding = self.build_generate_settings(name, "npmi")
        if generator.model and is_copy(generator.model):
            resolve_generator(generator.model, decoding)
            if generator.is_trained:
                raise UserError("copy does not train; leave out preset, train and search")
        for choice in self.list_choices(name) if generator.is_trained else ():
            self.build_train_settings(self.plan_model(name, "rand", 0, choice))

    @property
    def metric_values(self) -> list[Any]:
        """The cells' metrics. They include the oracle's, which is compared with the cells."""
        oracle = self.settings.oracle
        return self.settings.metrics + (
            [oracle.metric] if oracle and oracle.metric in METRICS else []
        )

    @property
    def has_training(self) -> bool:
        return any(generator.is_trained for generator in self.settings.generators.values())

    def build_train_settings(self, task: TrainingTask) -> TrainSettings:
        generator = self.settings.generators[task.generator]
        return build_train_settings(
            generator.preset,
            {"model": generator.model} if generator.model else {},
            self.settings.model_dump(include={"trust_remote_code"}, exclude_unset=True),
            generator.train,
            *(nest_value(key, value) for key, value in task.choice.items()),
            {"k": self.settings.k, "aligner": task.aligner, "seed": task.seed},
        )

    def build_generate_settings(self, name: str, aligner: str) -> GenerateSettings:
        shared = self.settings.model_dump(include={"trust_remote_code"})
        options = self.settings.generators[name].generate
        return build_settings(GenerateSettings, shared, options, {"aligner": aligner})

    def build_definition(self, name: str) -> dict[str, Any]:
        """Return the settings that must stay the same for a generator's results to be reused."""
        generator, training = self.settings.generators[name], {}
        if generator.is_trained:  # Searched values are in the models' paths.
            settings = self.build_train_settings(self.plan_model(name, "rand", 0, {}))
            training = {"model": settings.model, **settings.fingerprint}
        return {"model": generator.model, **training, "generate": generator.generate}

    def list_choices(self, name: str) -> list[Choice]:
        search = flatten_keys(self.settings.generators[name].search)
        for key, values in search.items():
            if not isinstance(values, list) or not values:
                raise UserError(f"search.{key} must list the values to try")
        return [dict(zip(search, values, strict=True)) for values in product(*search.values())]

    def list_candidates(self, name: str) -> list[TrainingTask]:
        """Return the models of a search. The first seed's cells reuse the best one."""
        choices = self.list_choices(name) if self.settings.generators[name].search else []
        return [self.plan_model(name, "rand", self.settings.seeds[0], choice) for choice in choices]

    def plan_model(self, name: str, aligner: str, seed: int, choice: Choice) -> TrainingTask:
        if aligner not in _ALIGNERS_WITH_SEPARATE_MODEL and not self.settings.model_per_aligner:
            aligner = "rand"
        directory = f"{self._get_versioned_name(aligner)}-seed{seed}{_format_suffix(choice)}"
        return TrainingTask(name, aligner, seed, choice, f"generators/{name}/models/{directory}")

    def plan_alignment(self, aligner: str, seed: int | None, part: str = "test") -> AlignmentTask:
        # Aligners that share a factory come from one pass, so adding another later is free.
        entry = ALIGNERS.get(aligner)
        names = [n for n in ALIGNERS if entry and ALIGNERS[n].factory == entry.factory] or [aligner]
        seed = (seed or 0) if _uses_seed(aligner) else 0
        name = "+".join(map(self._get_versioned_name, names)) + f"-seed{seed}" * _uses_seed(aligner)
        return AlignmentTask(names, seed, part, f"alignments/{part}/{name}")

    def plan_tasks(self, best_choices: Mapping[str, Choice]) -> GridPlan:
        """A search that is not in `best_choices` yet is planned with its first values."""
        settings, plan = self.settings, GridPlan()
        for name, generator in settings.generators.items():
            choice = best_choices.get(name, self.list_choices(name)[0])
            plan.models += self.list_candidates(name)
            aligners = [item for item in settings.aligners if item not in generator.without]
            plan_model = partial(self.plan_model, name, choice=choice)
            for aligner, seed in product(aligners, settings.seeds):
                model = plan_model(aligner, seed) if generator.is_trained else None
                plan.cells.append(self._plan_cell(name, aligner, seed, model))
                plan.alignments.append(self.plan_alignment(aligner, seed))
                plan.models += [model] if model else []
                if model and not is_baseline(model.aligner):
                    plan.alignments.append(self.plan_alignment(aligner, seed, "train"))
            if (oracle := settings.oracle) and name in oracle.generators:
                seed = settings.seeds[0]
                model = plan_model("rand", seed) if generator.is_trained else None
                plan.models += [model] if model else []
                search = f"{oracle.metric}-{oracle.max_subsets}-of-{oracle.abstracts or 'all'}"
                path = f"generators/{name}/oracles/{search}-seed{seed}{_format_suffix(choice)}"
                plan.oracles.append(Cell(name, "oracle", seed, model.path if model else None, path))
        by_path = ({task.path: task for task in tasks} for tasks in vars(plan).values())
        return GridPlan(*(list(tasks.values()) for tasks in by_path))

    def _get_versioned_name(self, aligner: str) -> str:
        return f"{aligner}-{digest}" if (digest := self.score_digests.get(aligner)) else aligner

    def _plan_cell(self, name: str, aligner: str, seed: int, model: TrainingTask | None) -> Cell:
        is_seeded = bool(model) or _uses_seed(aligner)
        path = f"generators/{name}/cells/{self._get_versioned_name(aligner)}"
        path += f"-seed{seed}" if is_seeded else ""
        if model:
            is_per_aligner = model.aligner not in ("rand", *_ALIGNERS_WITH_SEPARATE_MODEL)
            path += "-own" * is_per_aligner + _format_suffix(model.choice)
        return Cell(name, aligner, seed if is_seeded else None, model.path if model else None, path)


def _uses_seed(aligner: str) -> bool:
    return aligner in ALIGNERS and ALIGNERS[aligner].setting == "seed"


def _format_suffix(choice: Choice) -> str:
    text = "".join(f"-{key}-{value}" for key, value in sorted(choice.items()))
    is_valid_name = re.fullmatch(r"[\w.-]{0,80}", text)
    return text if is_valid_name else f"-{hashlib.sha256(text.encode()).hexdigest()[:10]}"
