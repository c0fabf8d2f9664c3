"""Runs the missing tasks of a grid: alignments, searches, models, cells, metrics and oracles."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any

from argalign_ray.aligners.ensemble import AlignerEnsembleSpec
from argalign_ray.aligners.registry import get_aligner_type, is_baseline, validate_aligners
from argalign_ray.config.grids import GridSettings
from argalign_ray.config.loading import build_settings
from argalign_ray.config.settings import AlignSettings, OracleSettings, ResourceSettings
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.errors import UserError
from argalign_ray.evaluation.stored_metrics import (
    METRICS_FILE,
    list_missing_metrics,
    store_metric_scores,
)
from argalign_ray.execution.executor import Executor
from argalign_ray.execution.resources import WorkerPlan, count_concurrent_groups
from argalign_ray.experiments.grid import state
from argalign_ray.experiments.grid.data import GridData, split_dataset
from argalign_ray.experiments.grid.plan import AlignmentTask, Cell, Grid, GridPlan, TrainingTask
from argalign_ray.experiments.task_runner import TRAINING_MEMORY_FACTOR, Task, TaskRunner
from argalign_ray.generators.registry import find_generator_type, resolve_generator
from argalign_ray.metrics.base import Metric
from argalign_ray.metrics.registry import resolve_metrics
from argalign_ray.models import hub
from argalign_ray.pipelines import align
from argalign_ray.pipelines.fitting import plan_training_workers
from argalign_ray.pipelines.generate import count_failed_calls, run_generation
from argalign_ray.pipelines.oracle import run_oracle
from argalign_ray.pipelines.train import TrainRequest, run_training_pipeline
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import Run, find_finished_run

_HUB_MODEL_KEYS = ("scoring_model", "embedding_model")


def run_aligner_grid(
    inputs: Sequence[Address],
    output_directory: Address,
    settings: GridSettings,
    resources: ResourceSettings,
    limit: int | None,
) -> Run:
    """Run the grid. A task that fails is listed under the manifest's `failures`; others go on."""
    location, grid = Executor(resources).validate_output_directory(output_directory), Grid(settings)
    validate_aligners((), settings)
    resolve_metrics(grid.metric_values)
    if settings.scheduler and resources.workers == 0:
        raise UserError("scheduler needs Ray Tune; leave out --workers 0")
    for task in grid.plan_tasks({}).models:
        _build_request(grid, task, [], resources).check_installed()
    with split_dataset(inputs, grid.has_training, limit) as data, ExitStack() as stack:
        state.redirect_stored_alignments(grid.plan_tasks({}).alignments, data, settings)
        fingerprint = state.build_grid_fingerprint(data, settings)
        run = stack.enter_context(Run.open_for_writing(location, "grid", fingerprint))
        run.update_manifest(definitions=state.merge_generator_definitions(run, grid))
        stored_settings = settings.model_dump(exclude={"inputs"})
        run.update_manifest(settings=stored_settings, counts=vars(data.counts))
        runner = _GridRunner(run, resources, stack)
        runner.run_grid(grid, data)
    return run


def _build_request(
    grid: Grid, task: TrainingTask, inputs: Sequence[Address], resources: ResourceSettings
) -> TrainRequest:
    """One worker trains in its trial's process. Several workers, or ZeRO, need Ray Train."""
    settings, workers = grid.build_train_settings(task), grid.settings.workers_per_model
    uses_ray_train = resources.workers != 0 and (workers > 1 or settings.zero)
    return TrainRequest(inputs, settings, resources.with_workers(workers if uses_ray_train else 0))


class _GridRunner(TaskRunner):
    def run_grid(self, grid: Grid, data: GridData) -> None:
        self.grid, self.settings = grid, grid.settings
        self._get_identity = cache(_get_model_identity)
        self._run_custom_aligners(data)
        data.write_parts(self.run)
        alignments = grid.plan_tasks({}).alignments
        self.alignments = state.redirect_stored_alignments(alignments, data, self.settings)
        plan = self._update_plan()
        self.run_in_process(self._prepare_missing(self.alignments, self._prepare_alignment))
        self._run_searches(plan)
        plan = self._update_plan()
        self._train_models(plan.models)
        cells = self._prepare_missing(plan.cells, self._prepare_cell)
        # Copying takes no time, and a hosted model's API key stays in this process.
        self.run_in_process([task for task in cells if not task.memory])
        self.run_tasks("generate", [task for task in cells if task.memory])
        self._score_cells(plan.cells)
        self.run_in_process(self._prepare_missing(plan.oracles, self._prepare_oracle))

    def _run_custom_aligners(self, data: GridData) -> None:
        """Run each function on every call, and name its directories after its scores."""
        grid, executor = self.grid, Executor(self.resources)
        in_process_executor = Executor(self.in_process_resources)
        tasks = grid.plan_tasks({}).alignments
        for name in self.settings.custom_aligners:
            settings, datasets = self.settings.to_align_settings(name), {}
            with ExitStack() as stack:
                for part in sorted({task.part for task in tasks if task.aligners == [name]}):
                    arguments = data.parts[part], self.directory / f".{part}", settings, executor
                    dataset = stack.enter_context(align.apply_custom_aligners(*arguments))
                    datasets[part] = dataset
                    if dataset.first_skip:
                        raise UserError(
                            f"{name} skips {dataset.first_skip}; a grid compares aligners on the"
                            " same abstracts, so score it, or remove it from the input"
                        )
                grid.score_digests[name] = "".join(d.hash_scores([name]) for d in datasets.values())
                if not get_aligner_type(name, settings).higher_is_better:
                    grid.score_digests[name] += "-lowest"
                spec = AlignerEnsembleSpec.resolve(settings.without_custom_aligners())
                for part, dataset in datasets.items():
                    directory = self.directory / grid.plan_alignment(name, 0, part).path
                    align.align_dataset(dataset, directory, spec, in_process_executor)

    def _score_cells(self, cells: Sequence[Cell]) -> None:
        """Compute a model's scores once, and a function's on every call, as it may have changed."""
        metrics = resolve_metrics(self.grid.metric_values, self.resources)[1:]
        model_metrics = [metric for metric in metrics if metric.uses_model]
        runs = {
            cell: run for cell in cells if (run := find_finished_run(self.directory / cell.path))
        }
        # An aligner's cells share one task, since their selections and many predictions are equal.
        groups, tasks = defaultdict[str, list[Cell]](list), []
        for cell, run in runs.items():
            if list_missing_metrics(run, model_metrics):
                groups[cell.aligner].append(cell)
        for group in groups.values():
            function = partial(
                _store_scores, [runs[cell] for cell in group], model_metrics, self.resources
            )
            memory = sum(metric.memory for metric in model_metrics)
            path, parameters = f"{group[0].path}/{METRICS_FILE}", {"aligner": group[0].aligner}
            tasks.append(Task(path, function, memory, parameters))
        self.run_tasks("score", tasks)
        tasks = []
        for cell, run in runs.items():
            if list_missing_metrics(run, model_metrics):
                continue  # Its task has failed.
            if metrics == model_metrics:
                store_metric_scores(run, metrics)  # Only removes the scores of earlier functions.
            else:
                function, path = (
                    partial(store_metric_scores, run, metrics),
                    f"{cell.path}/{METRICS_FILE}",
                )
                tasks.append(Task(path, function, parameters=_get_parameters(cell)))
        self.run_tasks("score", tasks)

    def _update_plan(self) -> GridPlan:
        plan = replace(state.plan_remaining_tasks(self.grid, self.run), alignments=self.alignments)
        self.run.update_manifest(work=asdict(plan), failures=self.failures)
        if stopped := self.run.manifest.get("stopped"):  # A planned candidate is trained again.
            planned = {task.path for task in plan.models}
            self.run.update_manifest(stopped={p: v for p, v in stopped.items() if p not in planned})
        return plan

    def _run_searches(self, plan: GridPlan) -> None:
        scheduler, names = self.settings.scheduler, self.settings.generators
        searches = [
            [task for task in self.grid.list_candidates(name) if task in plan.models]
            for name in names
        ]
        # Losses of different generators are not comparable, so each gets its own scheduler.
        for candidates in searches if scheduler else [[t for tasks in searches for t in tasks]]:
            self._train_models(candidates, scheduler)
        for path in self.run.manifest.get("stopped", ()):
            if not find_finished_run(self.directory / path):
                (self.directory / path).remove()

    def _prepare_missing[T: (AlignmentTask, TrainingTask, Cell)](
        self, tasks: Iterable[T], prepare: Callable[[T], Task]
    ) -> list[Task]:
        by_path, stale = {task.path: task for task in tasks}, []
        for path, task in by_path.items():
            if run := find_finished_run(self.directory / path):
                run.remove_corrupt_shards()
                stale += [str(run.location)] * self._is_stale(task, run)
        if stale:
            raise UserError(
                f"a model directory has other weights than those that made {', '.join(stale)};"
                " restore the weights, or delete what they made"
            )
        missing = (path for path in by_path if not state.is_task_done(self.directory / path))
        return self.prepare_tasks({path: by_path[path] for path in missing}, prepare)

    def _is_stale(self, task: AlignmentTask | TrainingTask | Cell, run: Run) -> bool:
        """Return whether a model directory that still exists has other weights than `run` used."""
        if isinstance(task, AlignmentTask):
            models = {key: getattr(self.settings, key) for key in _HUB_MODEL_KEYS}
        elif isinstance(task, TrainingTask):
            models = {"model": self.grid.build_train_settings(task).model}
        else:
            models = {} if task.model in self.failures else {"model": self._get_model(task)}
        return any(
            (identity := run.fingerprint.get(key) or "").startswith("folder@")
            and self._get_identity(model, isinstance(task, Cell)) not in (None, identity)
            for key, model in models.items()
        )

    def _get_aligned_input(self, aligner: str, seed: int | None, part: str) -> str:
        key = self.grid.plan_alignment(aligner, seed, part).seed, part
        tasks = (task for task in self.alignments if (task.seed, task.part) == key)
        paths = (task.path for task in tasks if aligner in task.aligners)
        return self.get_address(next(paths, f"data/{part}"))

    def _prepare_alignment(self, task: AlignmentTask) -> Task:
        key = get_aligner_type(task.aligners[0]).setting
        values = self.settings.model_dump(include={"k", "trust_remote_code", key or "k"})
        if key in _HUB_MODEL_KEYS:
            values[key] = self.pin_model(values[key])
        values |= {"aligners": task.aligners, "seed": task.seed, "exact_k": True}
        resources = self.in_process_resources if is_baseline(task.aligners[0]) else self.resources
        inputs = [self.get_address(f"data/{task.part}")]
        request = align.AlignRequest(inputs, build_settings(AlignSettings, values), resources)
        return Task(task.path, partial(align.run_alignment, request, self.get_address(task.path)))

    def _train_models(self, models: Sequence[TrainingTask], scheduler: str | None = None) -> None:
        tasks_by_plan: dict[WorkerPlan | None, list[Task]] = defaultdict(list)

        def prepare_training(model: TrainingTask) -> Task:
            inputs = [self._get_aligned_input(model.aligner, model.seed, "train")]
            request, plan = _build_request(self.grid, model, inputs, self.resources), None
            request = replace(request, settings=self.pin_base_model(request.settings))
            memory = TRAINING_MEMORY_FACTOR * request.resolve_model()[0].memory
            if request.resources.workers:  # The trial only waits for its group of workers.
                group = plan_training_workers(self.nodes, request.settings, request.resources)
                plan = WorkerPlan(count_concurrent_groups(self.nodes, group), cpus=0, gpus=0)
            function = partial(run_training_pipeline, request, self.get_address(model.path))
            task = Task(model.path, function, memory, _get_parameters(model) | model.choice)
            tasks_by_plan[plan].append(task)
            return task

        self._prepare_missing(models, prepare_training)
        for plan, tasks in tasks_by_plan.items():
            self.run_tasks("train", tasks, plan, reuse_workers=False, scheduler=scheduler)

    def _get_model(self, cell: Cell) -> str:
        generator = self.settings.generators[cell.generator]
        return self.get_address(cell.model) if cell.model else str(generator.model)

    def _get_pinned_model(self, cell: Cell) -> str:
        model = self._get_model(cell)
        return self.pin_model(model) if find_generator_type(model).has_weights else model

    def _prepare_cell(self, cell: Cell) -> Task:
        model = self._get_pinned_model(cell)
        inputs = [self._get_aligned_input(cell.aligner, cell.seed, "test")]
        settings = self.grid.build_generate_settings(cell.generator, cell.aligner)
        output, resources = self.get_address(cell.path), self.in_process_resources
        function = partial(_generate_cell, inputs, model, output, settings, resources)
        memory = resolve_generator(model, settings).memory
        return Task(cell.path, function, memory, _get_parameters(cell), model)

    def _prepare_oracle(self, cell: Cell) -> Task:
        """It compares no aligners. Their scores come from the cells, so a new one is cheap."""
        oracle = self.settings.oracle
        decoding = self.grid.build_generate_settings(cell.generator, "")
        assert oracle
        settings = build_settings(
            OracleSettings,
            decoding.model_dump(exclude={"aligner", "temperature"}, exclude_unset=True),
            oracle.model_dump(include={"metric", "max_subsets"}),
            {"aligners": [], "k": self.settings.k, "seed": cell.seed},
        )
        inputs, model = [self.get_address("data/test")], self._get_pinned_model(cell)
        arguments = inputs, model, self.get_address(cell.path), settings, self.resources
        return Task(cell.path, partial(run_oracle, *arguments, limit=oracle.abstracts))


def _store_scores(
    runs: Sequence[Run], metrics: Sequence[Metric], resources: ResourceSettings
) -> None:
    """Use copies of `metrics`, so that their models are released on return."""
    metrics = [metric.resolve(resources) for metric in metrics]
    for run in runs:
        store_metric_scores(run, metrics)


def _get_parameters(task: TrainingTask | Cell) -> dict[str, Any]:
    return {"generator": task.generator, "aligner": task.aligner, "seed": task.seed}


def _get_model_identity(model: str, is_generator: bool) -> str | None:
    """Return the value that a run's fingerprint has for a model directory, if that exists."""
    if not (directory := Location.parse(model)).exists():
        return None
    if is_generator and (run := find_finished_run(directory)):
        return f"folder@{run.manifest['export']['weights']}"
    return hub.resolve_model(model).identity


def _generate_cell(*arguments: Any) -> None:
    if failure_count := count_failed_calls(run_generation(*arguments)):
        raise UserError(f"{failure_count:,} API calls failed")
