"""Joins a Ray cluster, or starts a private one that stays on this machine."""

import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import UserError, get_first_line
from argalign_ray.execution import ray_compat
from argalign_ray.execution.resources import Node
from argalign_ray.execution.watchdog import start_watchdog

_RAY_ENVIRONMENT = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # `uv run` would rebuild the environment per worker.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Ctrl-C would only skip to the next experiment.
}
# The token outlives one start, since Ray reads it once in a process.
_TOKEN = secrets.token_hex(32)


def has_external_cluster() -> bool:
    """Return True under `RAY_ADDRESS` or `ray job submit`, or after the caller's `ray.init()`."""
    ray = sys.modules.get("ray")
    has_address = os.environ.get("RAY_ADDRESS", "local") not in ("", "local")
    return has_address or bool(ray and ray.is_initialized())


@contextmanager
def connect_to_ray(normal_priority: bool = False) -> Iterator[list[Node]]:
    """Join or start Ray for the block, and yield its nodes. Shuts down only what it started.

    Ray runs its workers at a lower priority than its own processes, unless `normal_priority`.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield _list_nodes()
        return
    log_level = {} if os.environ.get("ARGALIGN_RAY_LOGS") else {"RAY_BACKEND_LOG_LEVEL": "fatal"}
    priority = {"RAY_worker_niceness": "0"} if normal_priority else {}
    open_cluster = _join_cluster if has_external_cluster() else _start_private_cluster
    with _set_environment(_RAY_ENVIRONMENT | log_level | priority), open_cluster():
        import ray

        try:
            yield _list_nodes()
        finally:
            ray.shutdown()


def count_local_gpus(resources: ResourceSettings) -> int:
    """Return how many of this machine's GPUs `resources` allows."""
    if resources.device == "cpu":
        return 0
    import torch

    return torch.cuda.device_count()


def build_thread_limits(threads: int) -> dict[str, str]:
    """Return the environment variables that limit a worker's thread pools."""
    return dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), str(threads))


def suppress_ray_logs() -> None:
    """Ray's libraries set their own log levels on import, so call this after importing one."""
    if not os.environ.get("ARGALIGN_RAY_LOGS"):
        # Ray 2.61 deprecates Data's limit on restarts without offering another.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        for name in ("ray", "ray.data", "ray.train", "ray.tune", "ray.serve"):
            logging.getLogger(name).setLevel(logging.CRITICAL)


def _initialize_ray(address: str, **options: object) -> None:
    import ray

    verbose = bool(os.environ.get("ARGALIGN_RAY_LOGS"))
    ray_compat.set_worker_logs_enabled(verbose)
    level = logging.INFO if verbose else logging.CRITICAL
    previous_handler = signal.getsignal(signal.SIGTERM)
    with nullcontext() if verbose else _suppress_stderr():
        ray.init(address, logging_level=level, log_to_driver=verbose, **options)
    # Ray's handler prints a stack and aborts three seconds later, in the middle of cleaning up.
    if callable(previous_handler) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, previous_handler)


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Ray's C++ core announces its log level there, at any log level."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextmanager
def _join_cluster() -> Iterator[None]:
    from ray.exceptions import RayError

    address = os.environ["RAY_ADDRESS"]
    try:
        _initialize_ray(address)
    except (ConnectionError, ValueError, RayError) as error:
        raise UserError(
            f"cannot join the Ray cluster at {address} ({get_first_line(error)});"
            " check RAY_ADDRESS and RAY_AUTH_TOKEN, or unset RAY_ADDRESS to run here"
        ) from None
    yield


@contextmanager
def _start_private_cluster() -> Iterator[None]:
    private = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback only
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # A helper actor that only a cloud needs.
        # At their default of 0.1 s, these timers take CPU time from the models.
        "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.3",
        "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "10000",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
    }
    with (
        _set_environment(private),
        tempfile.TemporaryDirectory(prefix="argalign-ray-") as home,
        start_watchdog() as notify_started,
    ):
        ray_compat.disable_remote_connections()
        # Without this file in its home, Ray's head queries the cloud metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        workers_home = {"env_vars": {"HOME": str(Path.home())}}
        with _set_environment({"HOME": home}):
            options = {"num_cpus": count_usable_cpus(), "include_dashboard": False}
            _initialize_ray("local", runtime_env=workers_home, **options)
        notify_started()
        yield


def count_usable_cpus() -> int:
    """Ray respects a container's quota, but not `taskset` or a batch scheduler's affinity mask."""
    return max(1, min(ray_compat.count_cpus(), count_allowed_cpus()))


def count_allowed_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _list_nodes() -> list[Node]:
    import ray

    resources = (node["Resources"] for node in ray.nodes() if node["Alive"])
    return [Node(*(item.get(name, 0) for name in ("CPU", "GPU", "memory"))) for item in resources]


@contextmanager
def _set_environment(values: Mapping[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
