"""Runs a training function on a group of Ray Train workers."""

import logging
import tempfile
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait

from argalign_ray.errors import UserError
from argalign_ray.execution import ray_compat
from argalign_ray.execution.resources import MAX_ATTEMPTS, WorkerPlan
from argalign_ray.execution.runtime import build_thread_limits, suppress_ray_logs
from argalign_ray.progress import set_metrics_listener

log = logging.getLogger(__name__)

MEMORY_HINT = ", add --set micro_batch_size=1"


def run_on_train_workers(
    function: Callable[[], None], plan: WorkerPlan, node_count: int, poll: Callable[[], None]
) -> None:
    """Call `function` on each worker, and pass its metrics to `ray.train.report`.

    Args:
        function: Called again after a worker has died, so it must resume by itself.
        plan: The workers.
        node_count: The cluster's size. On one node, the workers communicate over loopback.
        poll: Called on this thread every second while the workers run.

    Raises:
        UserError: `function` raised it, or a worker crashed on every attempt.
    """
    import ray.train
    from ray.train.torch import TorchTrainer

    def run_worker() -> None:
        set_metrics_listener(ray.train.report)
        function()

    suppress_ray_logs()
    log.info("Ray Train: %s", plan)
    resources = {"CPU": plan.cpus, "GPU": plan.gpus}
    scaling = ray.train.ScalingConfig(
        num_workers=plan.workers, use_gpu=bool(plan.gpus), resources_per_worker=resources
    )
    torch_config = ray_compat.build_loopback_torch_config() if node_count == 1 else None
    for attempt in range(1, MAX_ATTEMPTS + 1):
        # Ray Train stores only its own state, since `function` writes the checkpoints. On an object
        # store it would create directories, which needs permissions on the whole bucket.
        with tempfile.TemporaryDirectory(prefix="argalign-", ignore_cleanup_errors=True) as path:
            run_config = ray.train.RunConfig(
                name=f"argalign-{uuid.uuid4().hex}",
                storage_path=path,
                worker_runtime_env={"env_vars": build_thread_limits(plan.threads)},
            )
            trainer = TorchTrainer(
                run_worker, torch_config=torch_config, scaling_config=scaling, run_config=run_config
            )
            try:
                return _run_in_thread(trainer.fit, poll)
            except ray.train.WorkerGroupError as error:
                # Ray Train's own retries would repeat a `UserError` too.
                for failure in error.worker_failures.values():
                    if isinstance(failure, UserError | OSError):
                        raise failure from None
                if not any(map(_is_worker_loss, error.worker_failures.values())):
                    raise
        if attempt < MAX_ATTEMPTS:
            log.warning("A worker died; resuming from the last checkpoint")
    raise plan.build_crash_error(MEMORY_HINT)


def _run_in_thread(function: Callable[[], object], poll: Callable[[], None]) -> None:
    """On the main thread, Ray Train would turn Ctrl-C into exit status 0."""
    future: Future[object] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    while not wait([future], timeout=1).done:
        poll()
    future.result()


def _is_worker_loss(failure: BaseException) -> bool:
    # The remaining workers may fail before Ray notices the dead one.
    messages = "by peer", "NCCL communicator was aborted"
    is_peer_lost = any(message in str(failure) for message in messages)
    return is_peer_lost or ray_compat.is_health_check_failure(failure)
