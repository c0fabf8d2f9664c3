"""Decides where work runs: in this process, on a private Ray, or on the user's cluster."""

import logging
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import UserError
from argalign_ray.execution import ray_data, ray_train, ray_tune, runtime
from argalign_ray.execution.nodes import run_on_each_node
from argalign_ray.execution.ray_data import Worker
from argalign_ray.execution.ray_task import run_as_task
from argalign_ray.execution.resources import Node, WorkerPlan, plan_workers
from argalign_ray.storage.location import Location
from argalign_ray.storage.parquet import iterate_batches
from argalign_ray.storage.run import validate_run_location

log = logging.getLogger(__name__)

IN_PROCESS_SHARD_LIMIT = 8
"""The maximum shard count to run in-process. Below it, Ray's startup outweighs the speedup."""
_SMALL_INPUT_WORKER_CPUS = 4
"""For so few shards, one worker per CPU would repeat the model loading and leave CPUs idle."""
_JOB_DIRECTORY = "/runtime_resources/working_dir_files/"
_OUTPUT_HINT = "give --out a path that all nodes share, or an address such as s3://bucket/run"


@dataclass(frozen=True)
class Executor:
    """`workers=0` always runs in-process. By default, so does small work without a cluster."""

    resources: ResourceSettings

    @property
    def uses_cluster(self) -> bool:
        return self.resources.workers != 0 and runtime.has_external_cluster()

    def should_run_in_process(self, is_small: bool = False) -> bool:
        if self.resources.workers is None:
            return is_small and not runtime.has_external_cluster()
        return self.resources.workers == 0

    def open_cluster_connection(self) -> AbstractContextManager[object]:
        """Stay connected to the user's cluster for the block. Connecting takes about a second."""
        return runtime.connect_to_ray() if self.uses_cluster else nullcontext()

    def list_nodes(self) -> list[Node]:
        """Return the nodes that work would run on, without starting a private Ray."""
        if self.uses_cluster:
            with runtime.connect_to_ray() as nodes:
                return nodes
        import torch

        return [Node(runtime.count_allowed_cpus(), torch.cuda.device_count(), memory=0)]

    def validate_output_directory(self, address: str | os.PathLike[str] | Location) -> Location:
        """Return the location of `address`.

        Raises:
            UserError: It holds files that are not a run, or some worker cannot write to it.
        """
        location = address if isinstance(address, Location) else Location.parse(address)
        validate_run_location(location)
        if location.is_local and _JOB_DIRECTORY in location.path:
            cause = f"{location} is in the job's working directory, which Ray deletes"
            raise UserError(f"{cause}; {_OUTPUT_HINT}")
        if self.uses_cluster and not location.is_local:
            run_on_each_node(runtime.count_allowed_cpus)  # Fails where argalign is not installed.
        elif self.uses_cluster:
            path = Path(location.path)
            directory = next(parent for parent in (path, *path.parents) if parent.is_dir())
            with tempfile.NamedTemporaryFile(prefix=".argalign-", dir=directory) as marker:
                for node, exists in run_on_each_node(partial(os.path.exists, marker.name)):
                    if not exists:
                        raise UserError(f"the node {node} cannot see {location}; {_OUTPUT_HINT}")
        return location

    def can_workers_read(self, locations: Sequence[Location], check: Callable[[], bool]) -> bool:
        """Return whether every node has these files, according to `check` on that node."""
        if not self.uses_cluster:
            return True
        # Each node unpacks its own copy of a job's directory, with other modification times.
        is_job_file = any(_JOB_DIRECTORY in location.path for location in locations)
        return not is_job_file and all(result for _, result in run_on_each_node(check))

    def map_shards(
        self,
        create_worker: Callable[[], Worker],
        shards: Sequence[int],
        on_shard_complete: Callable[[int], object],
        *,
        memory: float,
        in_process_limit: int = IN_PROCESS_SHARD_LIMIT,
        gpu_group_size: int = 1,
        uses_tune: bool = False,
    ) -> None:
        """Process `shards`, in this process or on Ray.

        Args:
            create_worker: Called once in each process.
            shards: The shard numbers.
            on_shard_complete: Receives the item count of each call to a worker.
            memory: The bytes that one worker needs for its models; 0 if it has none.
            in_process_limit: The maximum number of calls that run in-process by default.
            gpu_group_size: The maximum number of shards in one call to a worker that has a GPU.
            uses_tune: Whether each shard is a Tune trial, instead of a Ray Data task.

        Raises:
            UserError: A worker raised it, or crashed on every attempt.
        """
        if not shards:
            return
        resources, count = self.resources, len(shards)
        is_small = count == 1 or not memory
        can_be_small = not resources.gpus_per_worker and count <= in_process_limit * gpu_group_size
        if not is_small and can_be_small and self.should_run_in_process(True):
            gpu_count = runtime.count_local_gpus(resources)  # Only Ray can use several.
            is_small = gpu_count == 1 or (gpu_count == 0 and count <= in_process_limit)
        if self.should_run_in_process(is_small):
            has_gpu = gpu_group_size > 1 and runtime.count_local_gpus(resources)
            worker = create_worker()
            for group in iterate_batches(shards, gpu_group_size if has_gpu else 1):
                on_shard_complete(worker(*group))
            return
        with runtime.connect_to_ray() as nodes:
            min_cpus = _SMALL_INPUT_WORKER_CPUS if memory and count <= in_process_limit else 1
            plan = plan_workers(
                nodes, resources, max_workers=count, memory=memory, min_cpus=min_cpus
            )
            if count == 1 and resources.workers is None:
                on_shard_complete(ray_data.run_single_shard(create_worker, shards[0], plan))
                return
            if uses_tune:
                return _map_on_trials(create_worker, shards, plan, on_shard_complete)
            group_size = min(gpu_group_size, math.ceil(count / plan.workers)) if plan.gpus else 1
            groups = iterate_batches(shards, group_size)
            for item_count in ray_data.map_on_actors(create_worker, groups, plan):
                on_shard_complete(item_count)

    @contextmanager
    def open_training_cluster(
        self, is_short: bool, poll: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[list[Node], Callable[[Callable[[], None], WorkerPlan], None]]]:
        """Yield the nodes, and a function that runs a resumable function on a plan's workers.

        Args:
            is_short: Whether the work is one process's, and too short to start Ray Train for.
            poll: Called every second while Ray Train runs.
        """
        if self.should_run_in_process(is_short):
            yield self.list_nodes(), lambda function, _: function()
            return
        with runtime.connect_to_ray() as nodes:
            run_on_group = partial(ray_train.run_on_train_workers, node_count=len(nodes), poll=poll)
            run_on_task = partial(run_as_task, memory_hint=ray_train.MEMORY_HINT)
            yield nodes, run_on_task if is_short else run_on_group


def _map_on_trials(
    create_worker: Callable[[], Worker],
    shards: Sequence[int],
    plan: WorkerPlan,
    on_shard_complete: Callable[[int], object],
) -> None:
    def create_trial_worker() -> Worker:
        worker = create_worker()
        return lambda index: worker(shards[index])

    def on_trial_end(result: ray_tune.TrialResult) -> None:
        if result.error:
            raise UserError(result.error)
        on_shard_complete(result.count)

    log.info("Ray Tune: %s", plan)
    ray_tune.run_trials(create_trial_worker, [{"shard": s} for s in shards], plan, on_trial_end)
