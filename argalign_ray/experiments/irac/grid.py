"""IRAC's two experiments on Ray Tune: leave one topic out, and folds within each topic.

predictions/TOPIC/NAME.json   a model's outputs for its validation and test pairs, written last
models/TOPIC/NAME/            that model; a fold's is deleted once it has predicted
answers/TOPIC/NAME/           a hosted model's responses, until all have arrived
"""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from argalign_ray.config.grids import ChatSystem, IracGridSettings, TrainingRecipe
from argalign_ray.config.settings import ResourceSettings, TrainSettings
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.errors import UserError
from argalign_ray.execution.executor import Executor
from argalign_ray.experiments.grid.count import TaskCounts
from argalign_ray.experiments.grid.data import download_missing, list_missing_downloads
from argalign_ray.experiments.irac.chat import ChatTrial, run_chat_trials
from argalign_ray.experiments.task_runner import (
    TRAINING_MEMORY_FACTOR,
    Task,
    TaskRunner,
    merge_definitions,
)
from argalign_ray.irac import folds
from argalign_ray.irac.corpus import format_jsonl, hash_pairs, read_corpus
from argalign_ray.irac.folds import Fold
from argalign_ray.pipelines.irac.explain import METHODS
from argalign_ray.pipelines.irac.explainers import TrainedExplainer
from argalign_ray.pipelines.irac.train import PairExamples, build_reasoning_settings, train_pairs
from argalign_ray.pipelines.train import TrainRequest
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import Run

KIND = "irac-grid"
OUT_OF_DOMAIN = "out-of-domain"
PAIRS = "pairs.jsonl"


@dataclass(frozen=True)
class Trial:
    topic: str
    recipe: str
    number: int | None
    """The fold's index. None out of domain, where one model serves all folds."""
    fold: Fold

    @property
    def name(self) -> str:
        return f"{self.topic}/{self.recipe}" + f"-fold{self.number}" * (self.number is not None)

    @property
    def model(self) -> str:
        return f"models/{self.name}"

    @property
    def predictions(self) -> str:
        return f"predictions/{self.name}.json"


class IracGrid:
    def __init__(self, inputs: Sequence[Address], settings: IracGridSettings) -> None:
        download_missing(inputs)
        self.corpus, self.settings = read_corpus(inputs), settings
        topics, split_options = self.corpus.topics, (settings.validation_share, settings.seed)
        self.pairs = [pair for pairs in topics.values() for pair in pairs]
        if unknown := set(settings.topics) - set(topics):
            raise UserError(f"unknown topic {min(unknown)!r}; choose from {', '.join(topics)}")
        self.folds = {
            topic: folds.split_in_domain(topics[topic], settings.folds, *split_options)
            for topic in settings.topics or topics
        }
        if OUT_OF_DOMAIN in settings.in_domain:
            raise UserError(f"in_domain.{OUT_OF_DOMAIN} needs another name")
        self.in_domain = {name: recipe for name, recipe in settings.in_domain.items() if recipe}
        self.recipes: dict[str, TrainingRecipe] = dict(self.in_domain)
        self.trials: list[Trial] = []
        if settings.out_of_domain:
            self.recipes[OUT_OF_DOMAIN] = settings.out_of_domain
            for topic in self.folds:
                fold = folds.split_out_of_domain(self.pairs, topic, *split_options)
                self.trials.append(Trial(topic, OUT_OF_DOMAIN, None, fold))
        for name in self.in_domain:
            for topic, topic_folds in self.folds.items():
                self.trials += [Trial(topic, name, *item) for item in enumerate(topic_folds)]
        self.training = {name: self._build_train_settings(name) for name in self.recipes}
        self.chat = {name: system for name, system in settings.chat.items() if system}
        self.chat_trials = [
            ChatTrial(topic, name, system, self._list_chat_folds(topic, system))
            for name, system in self.chat.items()
            for topic in self.folds
        ]

    def _list_chat_folds(self, topic: str, system: ChatSystem) -> list[Fold]:
        if system.examples != OUT_OF_DOMAIN:
            return self.folds[topic]
        share, seed = self.settings.validation_share, self.settings.seed
        return [folds.split_out_of_domain(self.pairs, topic, share, seed)]

    def _build_train_settings(self, name: str) -> TrainSettings:
        recipe = self.recipes[name]
        if keys := {"seed", "validation_share"} & set(recipe.train):
            raise UserError(f"{name}: the grid sets {min(keys)}; leave it out of train")
        return build_reasoning_settings(recipe.preset, recipe.train, {"seed": self.settings.seed})

    @property
    def fingerprint(self) -> dict[str, object]:
        split_settings = self.settings.model_dump(include={"folds", "seed", "validation_share"})
        return {"input": hash_pairs(self.pairs), **split_settings}

    def is_continuation(self, name: str) -> bool:
        """Return whether the recipe starts from the out-of-domain model."""
        return name in self.in_domain and self.in_domain[name].start == OUT_OF_DOMAIN

    def build_definition(self, name: str) -> dict[str, object]:
        if name in self.chat:
            return self.chat[name].model_dump(include={"model", "examples"})
        settings, references = self.training[name], self.recipes[name].references
        definition = {"model": settings.model, **settings.fingerprint, "references": references}
        if name in self.in_domain:
            is_continuation = self.is_continuation(name)
            start = self.build_definition(OUT_OF_DOMAIN) if is_continuation else "pretrained"
            definition |= {"start": start, "candidates": self.settings.candidates}
        return definition


def run_irac_grid(
    inputs: Sequence[Address],
    directory: Address,
    settings: IracGridSettings,
    resources: ResourceSettings,
) -> Run:
    """Train and evaluate the missing trials, and write the results of all."""
    from argalign_ray.experiments.irac.results import store_results

    location = Executor(resources).validate_output_directory(directory)
    grid = IracGrid(inputs, settings)
    for train_settings in grid.training.values():
        TrainRequest((), train_settings, resources.with_workers(0)).check_installed()
    with Run.open_for_writing(location, KIND, grid.fingerprint) as run, ExitStack() as stack:
        runner, definitions = TaskRunner(run, resources, stack), _merge_recipes(run, grid)
        run.update_manifest(settings=settings.model_dump(exclude={"inputs"}), failures={})
        run.update_manifest(definitions=definitions, trials=[trial.name for trial in grid.trials])
        run.write_skips("input.parquet", grid.corpus.skips)
        (location / PAIRS).write_bytes(format_jsonl(grid.pairs).encode())
        pending = [trial for trial in grid.trials if not (location / trial.predictions).exists()]
        for is_continuation in (False, True):
            trials = [
                item for item in pending if grid.is_continuation(item.recipe) == is_continuation
            ]
            prepare = partial(_prepare_task, grid, runner)
            runner.run_tasks(
                "train", runner.prepare_tasks({item.model: item for item in trials}, prepare)
            )
        chat_trials = [
            item for item in grid.chat_trials if not (location / item.predictions).exists()
        ]
        run_chat_trials(runner, chat_trials)
        stack.close()
        store_results(run, grid, resources)
    return run


def count_trials(
    inputs: Sequence[Address], run: Run | None, settings: IracGridSettings
) -> TaskCounts:
    counts = TaskCounts(list(map(str, list_missing_downloads(inputs))), "Pairs")
    if counts.downloads:
        return counts
    grid = IracGrid(inputs, settings)
    if run:
        run.require_same_fingerprint(KIND, grid.fingerprint)
        _merge_recipes(run, grid)
    counts.sizes = {topic: len(grid.corpus.topics[topic]) for topic in grid.folds}
    counts.skip_count = len(grid.corpus.skips)
    for trial in grid.trials:
        is_done = bool(run and (run.location / trial.predictions).exists())
        counts.tasks.setdefault(f"models, {trial.recipe}", {})[trial.name] = is_done
    for item in grid.chat_trials:
        is_done = bool(run and (run.location / item.predictions).exists())
        counts.tasks.setdefault(f"topics, {item.system}", {})[item.name] = is_done
    return counts


def _merge_recipes(run: Run, grid: IracGrid) -> dict[str, object]:
    def list_outputs(recipe: str) -> list[Location]:
        directories = (
            run.location / "predictions",
            run.location / "models",
            run.location / "answers",
        )
        topics = (topic for directory in directories for topic in directory.list_entries())
        entries = (entry for topic in topics for entry in topic.list_entries())
        pattern = re.compile(rf"{re.escape(recipe)}(-fold\d+)?(\.json)?")
        return [entry for entry in entries if pattern.fullmatch(entry.name)]

    definitions = {name: grid.build_definition(name) for name in (*grid.recipes, *grid.chat)}
    return merge_definitions(run, definitions, list_outputs)


def _prepare_task(grid: IracGrid, runner: TaskRunner, trial: Trial) -> Task:
    settings, base = runner.pin_base_model(grid.training[trial.recipe]), None
    request = TrainRequest((), settings, runner.in_process_resources)
    memory = TRAINING_MEMORY_FACTOR * request.resolve_model()[0].memory
    if grid.is_continuation(trial.recipe):
        base = Run.open(runner.get_address(f"models/{trial.topic}/{OUT_OF_DOMAIN}")).location
    references = grid.recipes[trial.recipe].references
    examples = PairExamples(trial.fold.train, trial.fold.validation, references, settings.seed)
    function = partial(_run_trial, trial, examples, request, base, grid.settings, runner.directory)
    parameters = {"topic": trial.topic, "recipe": trial.recipe, "fold": trial.number}
    return Task(trial.model, function, memory, parameters)


def _run_trial(
    trial: Trial,
    examples: PairExamples,
    request: TrainRequest,
    base: Location | None,
    grid: IracGridSettings,
    directory: Location,
) -> None:
    with ExitStack() as stack:
        changes = {"model": str(stack.enter_context(base.download_directory()))} if base else {}
        settings = request.settings.model_copy(update=changes)
        model = train_pairs(examples, directory / trial.model, settings, request.resources)
    explainer, is_in_domain = TrainedExplainer(model, request.resources), trial.number is not None
    pairs = trial.fold.test + trial.fold.validation * is_in_domain
    results = {"plain": explainer.decode_pairs(pairs)}
    if is_in_domain:
        openings = explainer.decode_openings(pairs, grid.candidates)
        for method in METHODS[1:]:
            ranked = explainer.rerank_and_decode(pairs, openings, method, 1)
            results[method] = [best for (best,) in ranked]
    outputs = {
        method: {pair.id: [item.text, item.cut] for pair, item in zip(pairs, items, strict=True)}
        for method, items in results.items()
    }
    log = (model.location / "history.json").read_json()["log"]
    (directory / trial.predictions).write_json({"outputs": outputs, "log": log})
    if is_in_domain and not grid.keep_models:
        model.location.remove()
