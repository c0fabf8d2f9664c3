"""Ray Serve: a deployment for each model, behind an HTTP ingress deployment."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import ray
from ray import serve
from ray.exceptions import RayActorError, RayError
from ray.serve.exceptions import RayServeException

from argalign_ray.errors import Unavailable, UserError, get_first_line
from argalign_ray.execution.ray_compat import bind_replica_to_loopback
from argalign_ray.execution.resources import MAX_ATTEMPTS, ReplicaPlan
from argalign_ray.execution.runtime import build_thread_limits, suppress_ray_logs

APPLICATION_NAME = "argalign"
_LOGGING_CONFIG = {"log_level": "WARNING", "enable_access_log": False}
_SHUTDOWN_TIMEOUT_SECONDS = 600
# `serve.start` waits 60 s for the proxy, but by default the controller kills it after 15 s.
_CONTROLLER_OPTIONS = {"runtime_env": {"env_vars": {"RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60"}}}


def bind_application(
    create_app: Callable[..., Any],
    workers: Mapping[str, Callable[[], Any]],
    plan: ReplicaPlan,
    max_waiting: int,
    is_private: bool,
    decoder_names: Collection[str],
) -> Any:
    """`create_app(senders, is_ready)` returns an ASGI app, and a coroutine that drains it.

    The workers in `decoder_names` get large batches on a CPU too, since each decoding step reads
    all weights for only one token per text.
    """
    shared: dict[str, Any] = {"graceful_shutdown_timeout_s": _SHUTDOWN_TIMEOUT_SECONDS}
    shared |= {"graceful_shutdown_wait_loop_s": 0.2, "logging_config": _LOGGING_CONFIG}

    def bind_model(name: str) -> Any:
        batch_size = 64 if plan.gpus or name in decoder_names else 16
        return (
            serve.deployment(ModelDeployment)
            .options(
                name=name,
                ray_actor_options={"num_cpus": plan.cpus, "num_gpus": plan.gpus},
                # On a CPU, one replica already uses all of its machine.
                **{} if plan.gpus else {"max_replicas_per_node": 1},
                max_ongoing_requests=2 * batch_size,  # One running batch, and one being filled.
                autoscaling_config={
                    "min_replicas": plan.min_replicas,
                    "max_replicas": plan.max_replicas,
                    "target_ongoing_requests": batch_size,
                },
                health_check_period_s=2,
                max_constructor_retry_count=2,
                **shared,
            )
            .bind(workers[name], batch_size, plan.threads, is_private)
        )

    handles = {name: bind_model(name) for name in workers}
    ingress = serve.deployment(serve.ingress()(IngressDeployment)).options(
        name="http",
        ray_actor_options={"num_cpus": 0},
        # Far above the app's own limit on waiting items, which gives the better answer.
        max_ongoing_requests=max_waiting + 256,
        max_queued_requests=1024,
        backpressure_config={"retry_after_s": 5},
        **shared,
    )
    return ingress.bind(create_app, handles, is_private)


@contextmanager
def deploy_application(application: Any, host: str, port: int) -> Iterator[None]:
    """Run `application` for the block, then drain its requests and shut Ray Serve down."""
    suppress_ray_logs()
    if serve.status().proxies:
        raise UserError("Ray Serve already runs on this cluster; add argalign with `serve deploy`")
    try:
        ingress = _start_application(application, host, port)
        try:
            yield
        finally:
            with suppress(RayError, RayServeException, TimeoutError):
                ingress.drain_requests.remote().result(timeout_s=_SHUTDOWN_TIMEOUT_SECONDS)
    finally:
        serve.shutdown()


def _start_application(application: Any, host: str, port: int) -> Any:
    try:
        serve.start(
            "HeadOnly",
            {"host": host, "port": port},
            logging_config=_LOGGING_CONFIG,
            controller_options=_CONTROLLER_OPTIONS,
        )
        return serve.run(application, name=APPLICATION_NAME)
    except (RayError, TimeoutError) as error:
        raise UserError(
            f"Ray Serve did not start on {host}:{port} ({get_first_line(error)});"
            " run again, with ARGALIGN_RAY_LOGS=1 to see Ray's logs"
        ) from None
    except RuntimeError as error:
        raise UserError(f"the models did not load: {_find_failure_cause(error)}") from None


def _find_failure_cause(error: Exception) -> str:
    """A failed deployment's message ends in its replica's traceback."""
    deployments = serve.status().applications[APPLICATION_NAME].deployments.values()
    failed = [item.message for item in deployments if item.status == "DEPLOY_FAILED"]
    lines = "\n".join([str(error), *failed]).strip().splitlines()
    user_errors = [line.partition("UserError: ")[2] for line in lines if "UserError: " in line]
    return (user_errors or lines)[-1]


class ModelDeployment:
    def __init__(
        self, factory: Callable[[], Any], batch: int, threads: int, is_private: bool
    ) -> None:
        if is_private:
            bind_replica_to_loopback()
        os.environ.update(build_thread_limits(threads))
        self.thread = ThreadPoolExecutor(1)
        self.worker = self.thread.submit(factory).result()
        self.process_batch.set_max_batch_size(batch)

    # `batch_wait_timeout_s=0`: batch only the requests that are already queued.
    @serve.batch(batch_wait_timeout_s=0)
    async def process_batch(self, requests: list[Any]) -> list[Any]:
        return await asyncio.wrap_future(self.thread.submit(self.worker, requests))


class IngressDeployment:
    def __init__(
        self, factory: Callable[..., Any], handles: dict[str, Any], is_private: bool
    ) -> None:
        if is_private:
            bind_replica_to_loopback()
        self.name = serve.get_replica_context().app_name
        senders = {name: partial(_send_request, handle) for name, handle in handles.items()}
        self._routes, self._drain = factory(senders, partial(asyncio.to_thread, self._is_ready))

    def __serve_build_asgi_app__(self) -> Callable[..., Awaitable[None]]:
        return self._routes

    async def drain_requests(self) -> None:
        await self._drain()

    def _is_ready(self) -> bool:
        deployments = serve.status().applications[self.name].deployments.values()
        return all(item.replica_states.get("RUNNING") for item in deployments)


async def _send_request(handle: Any, request: Any) -> Any:
    """Requests are idempotent, so one whose replica has died is sent again."""
    for _ in range(MAX_ATTEMPTS):
        try:
            return await handle.process_batch.remote(request)
        except RayActorError, ray.exceptions.OutOfMemoryError:
            continue
        except RayServeException:
            break
    raise Unavailable("a model is not running")
