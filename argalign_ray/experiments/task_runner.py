"""Runs a grid's independent tasks, each of which writes one run directory."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from argalign_ray.config.loading import format_differences
from argalign_ray.config.settings import ResourceSettings, TrainSettings
from argalign_ray.errors import UserError, escape_control_characters
from argalign_ray.execution.executor import Executor
from argalign_ray.execution.ray_tune import TrialResult, capture_result, run_trials
from argalign_ray.execution.resources import Node, WorkerPlan, plan_workers
from argalign_ray.execution.runtime import connect_to_ray
from argalign_ray.generators.reuse import release_generator, reuse_generator
from argalign_ray.models import hub
from argalign_ray.models.device_memory import release_unused_memory
from argalign_ray.pipelines.status import read_status
from argalign_ray.pipelines.text_counts import TextCounter, show_text_count
from argalign_ray.progress import create_progress_bar
from argalign_ray.roles.spec import clear_roles_cache
from argalign_ray.storage.location import Location, sanitize_for_storage
from argalign_ray.storage.run import Run

log = logging.getLogger(__name__)

TRAINING_MEMORY_FACTOR = 4
"""The memory of training, with gradients and optimizer state, relative to that of decoding."""
_POLL_INTERVAL_SECONDS = 5
_BAR_FORMAT = "{l_bar}{bar}| {n:.1f}/{total} [{elapsed}<{remaining}{postfix}]"


@dataclass(frozen=True)
class Task:
    """One unit of a grid's work.

    Attributes:
        path: Its run directory, relative to the grid's.
        function: Does the work.
        memory: The bytes that its models need.
        parameters: Its config as a Tune trial.
        generator: The model that it decodes with, which stays loaded if the next task uses it too.
    """

    path: str
    function: Callable[[], object]
    memory: float = 0
    parameters: Mapping[str, Any] = field(default_factory=dict)
    generator: str | None = None


def _run_task(tasks: Sequence[Task], index: int) -> int:
    release_unused_memory()  # A failed task's traceback held its model until after its cleanup.
    try:
        with reuse_generator(tasks[index].generator):
            tasks[index].function()
    finally:
        clear_roles_cache()
        release_unused_memory()
    return 1


def _run_counted_task(run: Run, tasks: Sequence[Task], index: int) -> int:
    with TextCounter(run).publish_count():
        return _run_task(tasks, index)


class TaskRunner:
    """Runs tasks, and lists in the grid's manifest those that fail or that a scheduler stops."""

    def __init__(self, run: Run, resources: ResourceSettings, stack: ExitStack) -> None:
        self.run, self.directory, self.stack = run, run.location, stack
        self.resources, self.in_process_resources = resources, resources.with_workers(0)
        self.failures: dict[str, str] = {}

    @cached_property
    def nodes(self) -> list[Node]:
        """Ray starts on first use, and stops when the stack closes."""
        return self.stack.enter_context(connect_to_ray())

    def record_result(self, path: str, result: TrialResult) -> None:
        if result.error:
            log.warning("%s failed: %s", path, escape_control_characters(result.error))
            self.failures[path] = result.error
            self.run.update_manifest(failures=self.failures)
        elif result.stopped_at:
            log.info("The scheduler stopped %s after epoch %g", path, result.stopped_at["epoch"])
            stopped = self.run.manifest.get("stopped", {})
            self.run.update_manifest(stopped=stopped | {path: result.stopped_at})

    def get_address(self, path: str) -> str:
        if path in self.failures:
            raise UserError(f"skipped because its dependency {path} failed")
        return (self.directory / path).address

    def pin_model(self, model: str) -> str:
        """Return a Hub model's name with the revision that this grid first used."""
        if not hub.is_on_hub(model):
            return model
        if model not in (revisions := self.run.manifest.get("revisions", {})):
            identity = hub.resolve_model(model).identity
            self.run.update_manifest(revisions=revisions | {model: identity})
        return str(self.run.manifest["revisions"][model])

    def pin_base_model(self, settings: TrainSettings) -> TrainSettings:
        return settings.model_copy(update={"model": self.pin_model(settings.model)})

    def prepare_tasks[T](self, items: Mapping[str, T], prepare: Callable[[T], Task]) -> list[Task]:
        """Return a task for each item, by path. One that cannot be prepared is a failure."""
        tasks = []
        for path, item in items.items():
            try:
                tasks += [prepare(item)] if path not in self.failures else []
            except UserError as error:
                self.record_result(path, TrialResult(0, error=str(error)))
        return tasks

    def run_in_process(self, tasks: Sequence[Task]) -> None:
        try:
            for index, task in enumerate(tasks):
                log.info("%s", task.path)
                self.record_result(task.path, capture_result(partial(_run_task, tasks, index), 0))
        finally:
            release_generator()

    def run_tasks(
        self, label: str, tasks: list[Task], plan: WorkerPlan | None = None, **options: Any
    ) -> None:
        """Run `tasks` as Tune trials with `options`; in-process by default if none has a model."""
        tasks = sorted(tasks, key=lambda task: task.generator or "")
        memory = max((task.memory for task in tasks), default=0)
        if not tasks or Executor(self.resources).should_run_in_process(is_small=not memory):
            return self.run_in_process(tasks)
        count = len(tasks)
        plan = plan or plan_workers(self.nodes, self.resources, max_workers=count, memory=memory)
        plan = replace(plan, workers=min(plan.workers, len(tasks)))
        log.info("Ray Tune: %d to %s, %d at a time", len(tasks), label, plan.workers)
        pending, polled_at = {index: task.path for index, task in enumerate(tasks)}, 0.0

        def poll_progress() -> None:
            nonlocal polled_at
            if time.monotonic() - polled_at > _POLL_INTERVAL_SECONDS or not pending:
                polled_at = time.monotonic()
                running = list(pending.values())[: plan.workers]  # Tune starts its trials in order.
                partial_count = sum(_read_fraction(self.directory / path) for path in running)
                if (increment := len(tasks) - len(pending) + partial_count - bar.n) > 0:
                    bar.update(increment)

        def on_trial_end(result: TrialResult) -> None:
            self.record_result(pending.pop(result.index), result)

        parameters = [task.parameters for task in tasks]
        worker = partial(_run_counted_task, self.run, tasks)
        with (
            create_progress_bar(label, len(tasks), "tasks", bar_format=_BAR_FORMAT) as bar,
            show_text_count(self.run, bar),
        ):
            options["poll_progress"] = poll_progress
            run_trials(lambda: worker, parameters, plan, on_trial_end, **options)
            poll_progress()
        if self.run.location.is_local:
            self.run.work_directory.remove()


def _read_fraction(location: Location) -> float:
    with suppress(OSError, UserError):  # Not started yet. The trial reports any real damage.
        status = read_status(location)
        return status.completed / (status.total or 1)
    return 0


def merge_definitions(
    run: Run, requested: Mapping[str, Any], list_outputs: Callable[[str], Sequence[Location]]
) -> dict[str, Any]:
    """Return the manifest's definitions, updated with `requested`.

    Raises:
        UserError: A name has new settings, and `list_outputs` finds results of the old ones.
    """
    stored, requested = sanitize_for_storage([run.manifest.get("definitions", {}), requested])
    for name, definition in requested.items():
        changes = format_differences(stored.get(name, definition), definition)
        if changes and (outputs := list_outputs(name)):
            suffix = f" and {len(outputs) - 1} more of that name" * (len(outputs) > 1)
            raise UserError(
                f"{run.location} holds a different {name} ({changes});"
                f" give the new one another name, or delete {outputs[0]}{suffix}"
            )
    return {**stored, **requested}
