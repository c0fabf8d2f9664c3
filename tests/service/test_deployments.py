"""The options of the Ray Serve application, which need no running cluster."""

from contextlib import nullcontext

import pytest

from argalign_ray.execution.resources import Node
from argalign_ray.service import deploy


@pytest.mark.parametrize(("gpu_count", "other_batch_size"), [(0, 16), (1, 64)])
def test_only_decoders_get_large_batches_on_a_cpu(
    settings, monkeypatch, gpu_count, other_batch_size
):
    monkeypatch.setattr(deploy, "connect_to_ray", lambda: nullcontext([Node(8, gpu_count, 64e9)]))
    application = deploy.application(settings.model_dump(exclude_unset=True))
    _, handles, _ = application._bound_deployment.init_args
    deployments = {name: handle._bound_deployment for name, handle in handles.items()}
    batch_sizes = {name: deployment.init_args[1] for name, deployment in deployments.items()}
    assert batch_sizes["model-t5"] == 64
    assert batch_sizes["scoring"] == batch_sizes["model-irac"] == other_batch_size
    for name, deployment in deployments.items():
        assert deployment.max_ongoing_requests == 2 * batch_sizes[name]
