"""Resource planning, which needs no running Ray."""

from contextlib import nullcontext, suppress
from unittest.mock import MagicMock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import UserError
from argalign_ray.execution import ray_data, runtime
from argalign_ray.execution.executor import Executor
from argalign_ray.execution.resources import (
    Node,
    WorkerPlan,
    count_concurrent_groups,
    plan_replicas,
    plan_training,
    plan_workers,
)

CPU_NODE, GPU_NODE = Node(8, 0, 64e9), Node(16, 2, 64e9)


@pytest.mark.parametrize(
    ("nodes", "options", "expected"),
    [
        ([CPU_NODE], {}, WorkerPlan(8, 1, 0)),
        ([Node(1, 0, 1e9)], {}, WorkerPlan(1, 1, 0)),
        ([Node(8, 0, 5e9)], {}, WorkerPlan(2, 4, 0)),
        ([Node(0, 0, 1e9), CPU_NODE], {"workers": 2}, WorkerPlan(2, 4, 0)),
        ([CPU_NODE, GPU_NODE, GPU_NODE], {}, WorkerPlan(4, 4, 1)),
        ([GPU_NODE], {"gpus_per_worker": 0.25}, WorkerPlan(8, 2, 0.25)),
        ([GPU_NODE], {"device": "cpu"}, WorkerPlan(16, 1, 0)),
    ],
)
def test_default_plan_has_one_worker_per_gpu_or_else_per_cpu(nodes, options, expected):
    assert plan_workers(nodes, ResourceSettings(**options), max_workers=99, memory=2e9) == expected


@pytest.mark.parametrize(
    ("nodes", "workers", "expected"),
    [
        ([Node(2, 0, 64e9)], None, WorkerPlan(1, 2, 0)),
        ([Node(1, 0, 64e9)] * 2, None, WorkerPlan(2, 1, 0)),
        ([CPU_NODE], None, WorkerPlan(2, 4, 0)),
        ([CPU_NODE], 8, WorkerPlan(8, 1, 0)),
        ([GPU_NODE], None, WorkerPlan(2, 4, 1)),
    ],
)
def test_min_cpus_limits_only_the_default_cpu_worker_count(nodes, workers, expected):
    resources = ResourceSettings(workers=workers)
    assert plan_workers(nodes, resources, max_workers=8, memory=2e9, min_cpus=4) == expected


def test_node_without_cpus_is_ignored():
    head, resources = Node(0, 8, 16e9), ResourceSettings()
    for node, expected in ((GPU_NODE, WorkerPlan(2, 4, 1)), (CPU_NODE, WorkerPlan(8, 1, 0))):
        assert plan_workers([head, node], resources, max_workers=99, memory=0) == expected
    assert count_concurrent_groups([head, GPU_NODE], WorkerPlan(1, 4, 1)) == 2
    assert plan_replicas([head, GPU_NODE], resources, 1, 1, None, False).max_replicas == 2


def test_training_worker_count_divides_the_batch_size():
    assert plan_training([GPU_NODE, GPU_NODE], ResourceSettings(), batch_size=6).workers == 3
    assert plan_training([CPU_NODE], ResourceSettings(), batch_size=8) == WorkerPlan(1, 8, 0)


@given(
    st.lists(
        st.builds(Node, st.integers(0, 9), st.integers(0, 3), st.just(8e9)), min_size=1, max_size=4
    ),
    st.one_of(st.none(), st.integers(1, 12)),
    st.sampled_from([None, 0.3, 0.5]),
)
def test_plan_is_schedulable_or_raises(nodes, workers, gpu_share):
    resources = ResourceSettings(workers=workers, gpus_per_worker=gpu_share)
    try:
        plan = plan_workers(nodes, resources, max_workers=50, memory=2e9)
    except UserError:
        return
    capacity = 0
    for node in (node for node in nodes if node.cpus):
        cpu_slots = node.cpus // plan.cpus if plan.cpus else 99
        capacity += min(cpu_slots, node.gpus * int(1 / plan.gpus) if plan.gpus else 99)
    assert capacity >= plan.workers == (workers or plan.workers)


@pytest.mark.parametrize(
    ("gpu_count", "shard_count", "options", "expected"),
    [
        (0, 8, {}, True),
        (1, 8, {}, True),
        (1, 9, {}, False),
        (2, 2, {}, False),
        (2, 1, {}, True),
        (2, 2, {"device": "cpu"}, True),
        (1, 2, {"gpus_per_worker": 0.5}, False),
        (0, 1, {"workers": 1}, False),
        (2, 99, {"workers": 0}, True),
    ],
)
def test_small_input_runs_in_process(monkeypatch, gpu_count, shard_count, options, expected):
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpu_count)
    monkeypatch.setattr("argalign_ray.execution.runtime.connect_to_ray", connect := MagicMock())
    connect.side_effect = ConnectionError
    with suppress(ConnectionError):
        executor = Executor(ResourceSettings(**options))
        executor.map_shards(lambda: abs, range(shard_count), abs, memory=1)
    assert connect.called != expected


@pytest.mark.parametrize(
    ("gpu_count", "shard_count", "expected_calls"),
    [(1, 55, [32, 23]), (0, 3, [1, 1, 1])],
)
def test_gpu_worker_gets_several_shards_per_call(
    monkeypatch, gpu_count, shard_count, expected_calls
):
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpu_count)
    calls = []

    def make_worker():
        return lambda *shards: len(shards)

    shards = range(shard_count)
    Executor(ResourceSettings()).map_shards(
        make_worker, shards, calls.append, memory=1, gpu_group_size=32
    )
    assert calls == expected_calls


@pytest.mark.parametrize(
    ("shard_count", "memory", "expected"),
    [(8, 1e9, WorkerPlan(2, 4, 0)), (9, 1e9, WorkerPlan(8, 1, 0)), (8, 0, WorkerPlan(8, 1, 0))],
)
def test_only_a_small_input_with_models_gets_fewer_workers(
    monkeypatch, shard_count, memory, expected
):
    monkeypatch.setattr(Executor, "should_run_in_process", lambda *_: False)
    monkeypatch.setattr(runtime, "connect_to_ray", lambda: nullcontext([CPU_NODE]))
    monkeypatch.setattr(ray_data, "map_on_actors", map_on_actors := MagicMock(return_value=[]))
    Executor(ResourceSettings()).map_shards(lambda: abs, range(shard_count), abs, memory=memory)
    assert map_on_actors.call_args.args[-1] == expected
