"""An IRAC grid's chat models, which are prompted with examples and train nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

from argalign_ray.config.grids import ChatSystem
from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import Unusable, UserError
from argalign_ray.experiments.task_runner import Task, TaskRunner
from argalign_ray.generators.base import GeneratorSpec
from argalign_ray.generators.openai import FAILED
from argalign_ray.generators.registry import find_generator_type
from argalign_ray.irac.folds import Fold
from argalign_ray.pipelines.irac.explain import load_chat_explainer, resolve_chat_reasoner
from argalign_ray.progress import create_progress_bar
from argalign_ray.storage.location import Location

_BATCH_SIZE = 8


@dataclass(frozen=True)
class ChatTrial:
    """One chat model on one topic. Each fold's test pairs get its other pairs as examples."""

    topic: str
    system: str
    settings: ChatSystem
    folds: Sequence[Fold]

    @property
    def name(self) -> str:
        return f"{self.topic}/{self.system}"

    @property
    def predictions(self) -> str:
        return f"predictions/{self.name}.json"


def run_chat_trials(runner: TaskRunner, trials: Sequence[ChatTrial]) -> None:
    """A hosted model runs in this process, which has its API key."""
    tasks = runner.prepare_tasks(
        {item.predictions: item for item in trials}, partial(_prepare_task, runner)
    )
    runner.run_in_process([task for task in tasks if not task.memory])
    runner.run_tasks("prompt", [task for task in tasks if task.memory])


def _prepare_task(runner: TaskRunner, trial: ChatTrial) -> Task:
    model, cache_directory = trial.settings.model, runner.directory / "answers" / trial.name
    is_hosted = find_generator_type(model).is_hosted
    model = model if is_hosted else runner.pin_model(model)
    spec = resolve_chat_reasoner(model, trial.settings, cache_directory)
    resources = runner.resources if is_hosted else runner.in_process_resources
    function = partial(_run_trial, trial, spec, resources, runner.directory)
    return Task(
        trial.predictions,
        function,
        spec.memory,
        {"topic": trial.topic, "chat": trial.system},
        model,
    )


def _run_trial(
    trial: ChatTrial, spec: GeneratorSpec, resources: ResourceSettings, directory: Location
) -> None:
    outputs, failure_count = {}, 0
    with create_progress_bar(
        trial.name, sum(len(fold.test) for fold in trial.folds), "pairs"
    ) as bar:
        for fold in trial.folds:
            explainer = load_chat_explainer(spec, fold.train + fold.validation, resources)
            for pairs in batched(fold.test, _BATCH_SIZE, strict=False):
                for pair, result in zip(
                    pairs, explainer.explain_pairs(pairs, "plain", 1), strict=True
                ):
                    if isinstance(result, Unusable):
                        failure_count += result.reason == FAILED
                        outputs[pair.id] = ["", ["source"]]
                    else:
                        outputs[pair.id] = [result[0].text, result[0].cut]
                bar.update(len(pairs))
    if failure_count:
        raise UserError(f"{failure_count:,} API calls failed")
    (directory / trial.predictions).write_json({"outputs": {"plain": outputs}, "log": []})
    (directory / "answers" / trial.name).remove()
