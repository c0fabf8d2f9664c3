"""Runs trials on Ray Tune, which schedules them and restarts one whose worker has died.

The run directories alone record what is finished, so Tune's state never needs restoring, and a
grid can grow between two commands.
"""

import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from io import StringIO
from math import inf
from typing import Any

from argalign_ray.errors import UserError, get_first_line
from argalign_ray.execution.ray_data import Worker
from argalign_ray.execution.resources import MAX_ATTEMPTS, WorkerPlan
from argalign_ray.execution.runtime import build_thread_limits, suppress_ray_logs
from argalign_ray.progress import set_metrics_listener

_workers_by_experiment: dict[str, Worker] = {}
"""In a worker process, what earlier trials have loaded."""


@dataclass(frozen=True)
class TrialResult:
    """`stopped_at` has the last epoch and validation loss if a scheduler stopped the trial."""

    index: int
    count: int = 0
    error: str = ""
    stopped_at: dict[str, float] = field(default_factory=dict)


def capture_result(function: Callable[[], int], index: int) -> TrialResult:
    """Call `function`, and return any exception as a one-line error."""
    try:
        return TrialResult(index, function())
    except (UserError, OSError) as error:
        return TrialResult(index, error=get_first_line(error))
    except Exception as error:
        if os.environ.get("ARGALIGN_RAY_LOGS"):
            traceback.print_exc()
        return TrialResult(index, error=f"{type(error).__name__}: {get_first_line(error)}")


def run_trials(
    create_worker: Callable[[], Worker],
    parameters: Sequence[Mapping[str, Any]],
    plan: WorkerPlan,
    on_trial_end: Callable[[TrialResult], object],
    *,
    reuse_workers: bool = True,
    scheduler: str | None = None,
    poll_progress: Callable[[], object] = lambda: None,
) -> None:
    """Run one trial for each of `parameters`, in order, `plan.workers` at a time.

    Args:
        create_worker: Returns a function that takes a trial's index.
        parameters: Each trial's config, to which `index` is added.
        plan: The resources of one trial.
        on_trial_end: A failed trial stops no other, unless this raises.
        reuse_workers: Whether a process keeps its worker for its next trial.
        scheduler: "asha" or "median", which stop trials by their `validation_loss` per `epoch`.
        poll_progress: Called in each iteration of Tune's event loop.
    """
    from ray import tune

    suppress_ray_logs()
    errors: list[Exception] = []

    def deliver_result(result: TrialResult) -> None:
        try:
            on_trial_end(result)
        except Exception as error:
            errors.append(error)

    class ResultCallback(tune.Callback):
        def __reduce__(self) -> Any:
            return tune.Callback, ()  # Tune pickles its callbacks, and this one holds open files.

        def on_step_end(self, **_: Any) -> None:
            poll_progress()

        def on_trial_complete(self, trial: Any, **_: Any) -> None:
            index, result = trial.config["index"], trial.last_result
            if "failure" in result:
                deliver_result(TrialResult(index, result["count"], result["failure"]))
            elif "validation_loss" in result and not errors:
                metrics = {name: result[name] for name in ("epoch", "validation_loss")}
                deliver_result(TrialResult(index, stopped_at=metrics))

        def on_trial_error(self, trial: Any, **_: Any) -> None:
            deliver_result(TrialResult(trial.config["index"], error=str(plan.build_crash_error())))

    class ErrorStopper(tune.Stopper):
        def __call__(self, trial_id: str, result: Any) -> bool:
            return False

        def stop_all(self) -> bool:
            return bool(errors)

    def build_lookup(name: str) -> Any:
        return tune.sample_from(lambda config: parameters[config["index"]].get(name))

    space = {name: build_lookup(name) for values in parameters for name in values}
    # A trial that only waits for Ray Train must leave it every CPU, but must request something.
    resources = {"cpu": plan.cpus, "gpu": plan.gpus, "memory": int(not plan.cpus)}
    # Tune pickles the trials into its directory, including the credentials in their addresses.
    with tempfile.TemporaryDirectory(prefix="argalign-", ignore_cleanup_errors=True) as path:

        def run_trial(config: dict[str, Any]) -> dict[str, Any]:
            os.environ.update(build_thread_limits(plan.threads))
            # A scheduler also reads the final result, so that repeats the latest metrics.
            metrics = {"epoch": 0, "validation_loss": inf} if scheduler else {}
            set_metrics_listener(lambda values: (metrics.update(values), tune.report(values)))
            index = config["index"]
            result = capture_result(partial(_call_worker, create_worker, path, index), index)
            return {**metrics, "count": result.count, "failure": result.error}

        tuner = tune.Tuner(
            tune.with_resources(run_trial, resources),
            param_space=space | {"index": tune.grid_search(list(range(len(parameters))))},
            tune_config=tune.TuneConfig(
                scheduler=scheduler and _create_scheduler(scheduler),
                max_concurrent_trials=plan.workers,
                reuse_actors=reuse_workers,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=path,
                failure_config=tune.FailureConfig(max_failures=MAX_ATTEMPTS - 1),
                callbacks=[ResultCallback()],
                stop=ErrorStopper(),
                verbose=0,
            ),
        )
        with redirect_stdout(sys.stderr if os.environ.get("ARGALIGN_RAY_LOGS") else StringIO()):
            tuner.fit()
    if errors:
        raise errors[0]


def _call_worker(create_worker: Callable[[], Worker], experiment: str, index: int) -> int:
    if experiment not in _workers_by_experiment:
        _workers_by_experiment[experiment] = create_worker()
    return _workers_by_experiment[experiment](index)


def _create_scheduler(name: str) -> Any:
    from ray.tune import schedulers

    options = {"time_attr": "epoch", "metric": "validation_loss", "mode": "min", "grace_period": 1}
    if name == "median":  # With a finite time slice, it would pause trials to start others.
        return schedulers.MedianStoppingRule(**options, min_samples_required=1, min_time_slice=inf)
    return schedulers.ASHAScheduler(**options, max_t=2**20, reduction_factor=2)
