"""Runs one function as a Ray task, which starts faster than Ray Data or Ray Train."""

import logging
from collections.abc import Callable

from argalign_ray.errors import UserError
from argalign_ray.execution.resources import MAX_ATTEMPTS, WorkerPlan
from argalign_ray.execution.runtime import build_thread_limits

log = logging.getLogger(__name__)


def run_as_task[T](function: Callable[[], T], plan: WorkerPlan, memory_hint: str = "") -> T:
    """Call `function` in a new worker process, and return its result.

    Args:
        function: Called again if its worker crashes, so it must resume by itself.
        plan: The task gets the CPUs and GPUs of one of its workers.
        memory_hint: Added to the error message after repeated crashes.

    Raises:
        UserError: `function` raised it, or the worker crashed on every attempt.
    """
    import ray
    from ray.exceptions import NodeDiedError, OutOfMemoryError, RayTaskError, WorkerCrashedError

    log.info("Ray task: %s", plan)
    task = ray.remote(
        num_cpus=plan.cpus,
        num_gpus=plan.gpus,
        max_calls=1,  # The process exits afterwards, which releases its memory.
        max_retries=MAX_ATTEMPTS - 1,
        scheduling_strategy="DEFAULT",  # Not in the placement group of a calling Tune trial.
        runtime_env={"env_vars": build_thread_limits(plan.threads)},
    )(lambda: function())
    try:
        return ray.get(task.remote())
    except RayTaskError as error:
        if isinstance(error.cause, UserError | OSError):
            raise error.cause from None
        raise
    except WorkerCrashedError, NodeDiedError, OutOfMemoryError:
        raise plan.build_crash_error(memory_hint) from None
