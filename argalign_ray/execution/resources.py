"""Decides how many workers get which resources.

Ray waits silently for resources that will never be available, so such a plan raises here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import UserError

_MAX_CPUS_PER_GPU_WORKER = 4
MAX_ATTEMPTS = 3
"""How often any work is started in a row while its worker crashes without making progress."""


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    memory: float


@dataclass(frozen=True)
class WorkerPlan:
    workers: int
    cpus: float
    gpus: float

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{self.workers} worker{'s' * (self.workers != 1)} with {self.cpus:g} CPU{gpus} each"

    def build_crash_error(self, hint: str = "") -> UserError:
        return UserError(
            f"a Ray worker crashed {MAX_ATTEMPTS} times, probably out of memory;"
            f" reduce --workers (now {self.workers}){hint}, or use nodes with more memory"
        )


def list_worker_nodes(nodes: Sequence[Node]) -> list[Node]:
    """A node without CPUs takes no work, even if Ray has detected its host's GPUs."""
    return [node for node in nodes if node.cpus >= 1]


def plan_workers(
    nodes: Sequence[Node],
    resources: ResourceSettings,
    *,
    max_workers: int,
    memory: float,
    min_cpus: int = 1,
) -> WorkerPlan:
    """Plan one worker per GPU or fraction of one; without GPUs, one per CPU that `memory` allows.

    Unless `workers` is set, there are at most `max_workers`, and they share the spare CPUs. A node
    then gets several CPU workers only if each has `min_cpus`.
    """
    nodes = list_worker_nodes(nodes)
    has_gpus = any(node.gpus for node in nodes)
    if not has_gpus and (resources.device == "cuda" or resources.gpus_per_worker):
        raise UserError("Ray has no GPU here; leave out --device cuda and --gpus-per-worker")
    if has_gpus and resources.device != "cpu":
        share, device_name = resources.gpus_per_worker or 1.0, "GPU"
        nodes = [node for node in nodes if node.gpus]
        slots = [int(node.gpus) * int(1 / share + 1e-9) for node in nodes]
        default_count = sum(slots)
    else:
        share, device_name = 0.0, "CPU"
        slots = [int(node.cpus) for node in nodes]
        capacities = (min(node.cpus // min_cpus, node.memory // max(memory, 1)) for node in nodes)
        default_count = sum(max(1, int(capacity)) for capacity in capacities)
    workers = resources.workers or max(1, min(default_count, max_workers))
    if workers > sum(slots):
        hint = f"use --workers {sum(slots)} or fewer" if slots else "add a node that has CPUs"
        raise UserError(
            f"{workers} workers cannot be scheduled: Ray's {device_name}s fit {sum(slots)}; {hint}"
        )
    if share:
        cpus = min(node.cpus / count for node, count in zip(nodes, slots, strict=True))
        return WorkerPlan(workers, min(int(cpus), _MAX_CPUS_PER_GPU_WORKER), share)
    cpu_counts = (
        n for n in range(max(slots), 0, -1) if sum(count // n for count in slots) >= workers
    )
    return WorkerPlan(workers, next(cpu_counts), 0)


def count_concurrent_groups(nodes: Sequence[Node], plan: WorkerPlan) -> int:
    """Return how many worker groups of size `plan` fit the cluster at once."""
    nodes = list_worker_nodes(nodes)
    slots = sum(node.gpus // plan.gpus if plan.gpus else node.cpus // plan.cpus for node in nodes)
    return max(1, int(slots) // plan.workers)


def plan_training(
    nodes: Sequence[Node], resources: ResourceSettings, batch_size: int
) -> WorkerPlan:
    """Plan one worker per GPU, or per machine without GPUs, in a number that divides the batch."""
    if resources.workers == 0:
        has_gpu = bool(nodes[0].gpus) and resources.device != "cpu"
        return WorkerPlan(1, nodes[0].cpus, float(has_gpu))
    if not resources.workers:
        plan = plan_workers(nodes, resources, max_workers=batch_size, memory=math.inf)
        divisor = next(count for count in range(plan.workers, 0, -1) if batch_size % count == 0)
        resources = resources.with_workers(divisor)
    return plan_workers(nodes, resources, max_workers=batch_size, memory=math.inf)


@dataclass(frozen=True)
class ReplicaPlan:
    """The replicas of each model of a server."""

    min_replicas: int
    max_replicas: int
    gpus: float
    threads: int
    cpus: float = 0.05
    """Almost zero: the models share their machine's CPUs, so that a single request can use all."""


def plan_replicas(
    nodes: Sequence[Node],
    resources: ResourceSettings,
    model_count: int,
    min_replicas: int,
    max_replicas: int | None,
    waits_for_nodes: bool,
) -> ReplicaPlan:
    """By default one replica of every model fits one GPU, and each further GPU takes another.

    With `waits_for_nodes`, a GPU share and `max_replicas`, the GPU nodes need not have started.
    """
    share, model_count = resources.gpus_per_worker or 0.0, max(1, model_count)
    nodes = list_worker_nodes(nodes)
    if share and resources.device == "cpu":
        raise UserError("gpu_share has no effect with device cpu; leave one of them out")
    if share and max_replicas and waits_for_nodes:
        return ReplicaPlan(min_replicas, max_replicas, share, _MAX_CPUS_PER_GPU_WORKER)
    if share and not any(node.gpus for node in nodes):
        raise UserError("Ray has no GPU here; leave out gpu_share")
    worker = plan_workers(nodes, resources, max_workers=1, memory=math.inf)
    if worker.gpus:
        share = share or 100 // model_count / 100
        capacity = sum(int(node.gpus) * int(1 / share + 1e-9) for node in nodes) // model_count
        threads = worker.threads
    else:
        sizes = [int(node.cpus) for node in nodes]
        capacity, threads = len(sizes), min(sizes)
    if min_replicas > capacity:
        raise UserError(
            f"{capacity} replicas of each of the {model_count} models fit, not {min_replicas};"
            " lower min_replicas or gpu_share"
        )
    return ReplicaPlan(min_replicas, max_replicas or capacity, share, threads)
