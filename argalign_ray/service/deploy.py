"""The service on Ray Serve: for `argalign serve`, and as `import_path` in a Serve config."""

import logging
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from argalign_ray.config.loading import build_settings
from argalign_ray.errors import UserError
from argalign_ray.execution.resources import plan_replicas
from argalign_ray.execution.runtime import connect_to_ray, has_external_cluster
from argalign_ray.service.auth import KEY_VARIABLE, is_loopback, read_key_digest
from argalign_ray.service.model_registry import ModelRegistry
from argalign_ray.service.settings import ServeSettings

log = logging.getLogger(__name__)


def application(args: Mapping[str, Any]) -> Any:
    """Build the Serve application from the settings in a Serve config's `args`."""
    registry = ModelRegistry.resolve(build_settings(ServeSettings, args))
    return _bind_application(registry, is_private=False, waits_for_nodes=True)


@contextmanager
def run_server(settings: ServeSettings, host: str, port: int) -> Iterator[str]:
    """Yield the URL once every model is loaded. On exit, wait for the requests in flight."""
    if read_key_digest() is None and not is_loopback(host):
        raise UserError(f"others could reach {host}; set {KEY_VARIABLE} first, or leave out --host")
    try:
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=address_family).close()
    except OSError as error:
        cause = error.strerror.partition(" (")[0] if error.strerror else error
        hint = "choose another --port or --host"
        raise UserError(f"cannot listen on {host}:{port} ({cause}); {hint}") from None
    registry, is_private = ModelRegistry.resolve(settings), not has_external_cluster()
    with connect_to_ray(normal_priority=is_private):
        from argalign_ray.execution.ray_serve import deploy_application

        log.info("Loading the models")
        with deploy_application(_bind_application(registry, is_private, False), host, port):
            yield f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _bind_application(registry: ModelRegistry, is_private: bool, waits_for_nodes: bool) -> Any:
    settings, workers = registry.settings, registry.workers
    with connect_to_ray() as nodes:
        from argalign_ray.execution.ray_serve import bind_application

        counts = len(workers), settings.min_replicas, settings.max_replicas
        plan = plan_replicas(nodes, settings.resources, *counts, waits_for_nodes)
        create_app = partial(_create_app, registry, read_key_digest())
        decoders = [model.deployment for model in registry.models if model.task == "conclusion"]
        return bind_application(
            create_app, workers, plan, settings.max_waiting, is_private, decoders
        )


def _create_app(registry: ModelRegistry, digest: Any, deployments: Any, is_ready: Any) -> Any:
    from argalign_ray.service.admission import AdmissionController
    from argalign_ray.service.app import make_app
    from argalign_ray.service.handlers import Handlers

    admission = AdmissionController(registry.settings.max_waiting)
    app = make_app(Handlers(registry, deployments), admission, digest, is_ready)
    return app, admission.drain_requests
