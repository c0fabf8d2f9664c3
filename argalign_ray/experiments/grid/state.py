"""What a grid's directory already holds, and whether it matches the requested grid."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from argalign_ray.aligners.registry import is_baseline
from argalign_ray.config.grids import GridSettings
from argalign_ray.experiments.grid.data import GridData
from argalign_ray.experiments.grid.plan import AlignmentTask, Choice, Grid, GridPlan
from argalign_ray.experiments.task_runner import merge_definitions
from argalign_ray.pipelines.generate import count_failed_calls
from argalign_ray.stages.stored_selections import is_stored
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import Run, find_finished_run


def redirect_stored_alignments(
    tasks: Sequence[AlignmentTask], data: GridData, settings: GridSettings
) -> list[AlignmentTask]:
    """Point each task whose selections the input already has at the grid's copy of the input."""
    settings, results = settings.model_copy(update={"k": settings.k}), []  # Marks k as set.
    for task in tasks:
        names = [name for name in task.aligners if name in settings.aligners]
        part, path = data.parts[task.part], f"data/{task.part}"
        is_reusable = all(
            not is_baseline(name) and is_stored(part, name, settings) for name in names
        )
        results.append(replace(task, aligners=names, path=path) if is_reusable else task)
    return results


def plan_remaining_tasks(grid: Grid, run: Run | None) -> GridPlan:
    """Plan with each search's best finished candidate, and without the stopped candidates."""
    best_choices: dict[str, Choice] = {}
    for name in grid.settings.generators if run else ():
        losses = [
            (model.manifest["training"]["validation_loss"], task.choice)
            for task in grid.list_candidates(name)
            if run and (model := find_finished_run(run.location / task.path))
        ]
        if losses:
            best_choices[name] = min(losses, key=lambda pair: pair[0])[1]
    plan = grid.plan_tasks(best_choices)
    # A stopped candidate counts as done only beside a finished one that can take its place.
    stopped = run.manifest.get("stopped", {}) if run and grid.settings.scheduler else {}
    for task in list(plan.models):
        if task.path in stopped and task.generator in best_choices:
            plan.models.remove(task)
    return plan


def is_task_done(location: Location) -> bool:
    run = find_finished_run(location)
    return run is not None and not count_failed_calls(run)


def build_grid_fingerprint(data: GridData, settings: GridSettings) -> dict[str, Any]:
    shared = settings.model_dump(include={"k", "scoring_model", "embedding_model", "roles_model"})
    shared |= settings.model_dump(include={"verifier_model"}, exclude_none=True)
    return {name: part.fingerprint for name, part in data.parts.items()} | shared


def merge_generator_definitions(run: Run, grid: Grid) -> dict[str, Any]:
    def list_outputs(name: str) -> list[Location]:
        directory = run.location / "generators" / name
        return [directory] if directory.list_names(recursive=True) else []

    requested = {name: grid.build_definition(name) for name in grid.settings.generators}
    return merge_definitions(run, requested, list_outputs)
