"""Runs numbered shards in a pool of Ray Data actors.

Workers read their input and write the run directory themselves, so only shard numbers and counts
pass through Ray, and no read or write tasks compete with the actors for CPUs.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from io import StringIO
from typing import Any

from argalign_ray.errors import UserError, get_first_line
from argalign_ray.execution.ray_task import run_as_task
from argalign_ray.execution.resources import MAX_ATTEMPTS, WorkerPlan
from argalign_ray.execution.runtime import build_thread_limits, suppress_ray_logs

log = logging.getLogger(__name__)

Worker = Callable[..., int]
"""Processes the shards whose numbers are its arguments, and returns their item count."""


def map_on_actors(
    create_worker: Callable[[], Worker], shard_groups: Iterable[list[int]], plan: WorkerPlan
) -> Iterator[int]:
    """Call a worker once for each group of shards, and yield the item counts as they finish.

    Raises:
        UserError: A worker raised it, or workers crashed repeatedly without finishing a group.
    """
    import ray.data

    suppress_ray_logs()
    log.info("Ray Data: %s", plan)
    pending, crash_count, logged_warnings = dict(enumerate(shard_groups)), 0, set[str]()
    while pending:
        try:
            for row in _run_actor_pool(create_worker, dict(pending), plan):
                _report_messages(row, logged_warnings)
                del pending[row["group"]]
                crash_count = 0
                yield row["count"]
        except ray.exceptions.OutOfMemoryError, ray.exceptions.RayActorError:
            if (crash_count := crash_count + 1) == MAX_ATTEMPTS:
                raise plan.build_crash_error() from None
            log.warning("A worker died; %d shards remain", sum(map(len, pending.values())))


def run_single_shard(create_worker: Callable[[], Worker], shard: int, plan: WorkerPlan) -> int:
    """Like `map_on_actors` for one shard, without the start-up time of Ray Data."""
    row = run_as_task(lambda: _ShardActor(create_worker, {0: [shard]})({"item": 0}), plan)
    _report_messages(row, set())
    return row["count"]


def _report_messages(row: dict[str, Any], logged_warnings: set[str]) -> None:
    """Log a worker's new warnings, and raise its error as `UserError`."""
    for warning in set(row["warnings"].splitlines()) - logged_warnings:
        log.warning("%s", warning)
        logged_warnings.add(warning)
    if row["error"]:
        raise UserError(row["error"])


def _run_actor_pool(
    create_worker: Callable[[], Worker], groups: dict[int, list[int]], plan: WorkerPlan
) -> Iterator[dict[str, Any]]:
    import ray.data

    dataset = ray.data.from_items(list(groups), override_num_blocks=len(groups))
    dataset.context.enable_progress_bars = False
    # With `min_size=1`, the pool starts with its first actor, so a busy cluster only slows it down.
    # With one task in flight per actor, the last shards are not queued behind a busy one.
    sizes = {"min_size": 1, "max_size": plan.workers, "initial_size": plan.workers}
    dataset = dataset.map(
        _ShardActor,
        fn_constructor_args=(create_worker, groups),
        compute=ray.data.ActorPoolStrategy(**sizes, max_tasks_in_flight_per_actor=1),
        num_cpus=plan.cpus,
        num_gpus=plan.gpus,
        # Ray Data would retry indefinitely a shard that kills its worker, and would reserve a
        # shard for an actor whose node is gone.
        max_restarts=0,
        max_task_retries=0,
        runtime_env={"env_vars": build_thread_limits(plan.threads)},
    )
    for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        yield from batch.to_pylist()


class _ShardActor:
    def __init__(self, create_worker: Callable[[], Worker], groups: dict[int, list[int]]) -> None:
        self.create_worker, self.groups = create_worker, groups
        self.worker: Worker | None = None
        # Ray's logs are hidden, so warnings such as a kernel's fallback return with each result.
        self.warnings = StringIO()
        (handler := logging.StreamHandler(self.warnings)).setLevel(logging.WARNING)
        logging.getLogger("argalign_ray").addHandler(handler)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        result = {"group": (index := int(row["item"])), "count": 0, "error": ""}
        try:
            # Created on first use, because Ray reports a failed constructor as a dead actor.
            self.worker = self.worker or self.create_worker()
            result["count"] = self.worker(*self.groups[index])
        except (UserError, OSError) as error:
            result["error"] = get_first_line(error)
        return result | {"warnings": self.warnings.getvalue()}
