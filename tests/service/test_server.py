"""`argalign serve` on real Ray Serve."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
from ray.exceptions import ActorDiedError

import argalign_ray
from argalign_ray.errors import UserError
from argalign_ray.execution import ray_serve
from argalign_ray.service.auth import KEY_VARIABLE
from tests.execution.processes import (
    find_descendants,
    find_free_port,
    is_ready,
    list_surviving_descendants,
    run_command,
    start_command,
    wait_until,
)
from tests.service.conftest import Server, open_stalled_upload
from tests.support import ROWS

pytestmark = pytest.mark.slow
SECRET = "an-invented-key-for-tests"
MAX_ITEMS = [{"premise": row["premise"], "conclusion": row["conclusion"]} for row in ROWS]


def read_serve_intervals(raylet):
    """Return the timer intervals that Ray Serve uses in a child process of `raylet`."""
    code = "from ray.serve._private import constants as c;"
    code += "print(c.CONTROL_LOOP_INTERVAL_S, c.RAY_SERVE_METRICS_EXPORT_INTERVAL_MS, end='')"
    return subprocess.check_output([sys.executable, "-c", code], env=raylet.environ(), text=True)


def test_server_authenticates_replaces_a_replica_and_drains_on_sigterm(
    settings, tiny, tmp_path, monkeypatch
):
    options = {"model": tiny("bart"), "workers": 0, "max_steps": 2, "max_tokens": 8}
    reasoner = argalign_ray.train_reasoner("sample:", tmp_path / "irac", **options)
    monkeypatch.setenv(KEY_VARIABLE, SECRET)
    monkeypatch.chdir(tmp_path)
    port, authorized = find_free_port(), {"headers": {"Authorization": f"Bearer {SECRET}"}}
    server = Server(f"http://127.0.0.1:{port}")
    models = ("--model", f"t5={settings.models['t5']}", "--model", "irac=irac")
    aligners = ("--aligner", "npmi", "--set", f"scoring_model={settings.scoring_model}")
    aligners += ("--set", "infer_conclusions=false", "--set", "verify=false")
    expected = [
        argalign_ray.align(item, scoring_model=settings.scoring_model) for item in MAX_ITEMS
    ]

    def request_selection(item):
        return server.post("sufficiency", item, **authorized).json()["selected"]["npmi"]

    def has_queued_items():
        return "argalign_items_waiting 0.0" not in server.get("/metrics", **authorized).text

    with start_command("serve", "--port", port, *models, *aligners) as process:
        wait_until(lambda: is_ready(server.url), process)
        assert process.stdout.readline().startswith(f"Ready at {server.url}")
        assert server.post("align", MAX_ITEMS[0]).status_code == 401
        with ExitStack() as stack:
            for _ in range(520):  # More than the deployment's limit on ongoing requests.
                stack.enter_context(open_stalled_upload(server.url, key=SECRET))
            assert server.get("/healthz").status_code == 200
        response = server.post("reason", {"claim": "Ban it", "premise": "It harms"}, **authorized)
        (explanation,) = argalign_ray.explain("Ban it", "It harms", model=reasoner)
        assert response.json()["explanations"][0]["text"] == explanation.text
        addresses = {
            connection.laddr.ip
            for child in process.children(recursive=True)
            for connection in child.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        assert read_serve_intervals(find_descendants(process, "raylet")[0]) == "0.3 10000"

        # A burst is not rejected, and no request is lost when the replica is killed during it.
        with ThreadPoolExecutor(len(MAX_ITEMS)) as pool:
            (replica,) = find_descendants(process, "argalign:scoring")
            replica.suspend()
            selections = pool.map(request_selection, MAX_ITEMS)
            wait_until(has_queued_items, process)
            replica.kill()
            assert list(selections) == [alignment.selected for alignment in expected]

            wait_until(lambda: not has_queued_items(), process)
            (replica,) = find_descendants(process, "argalign:scoring")
            replica.suspend()
            in_flight = pool.submit(request_selection, MAX_ITEMS[0])
            wait_until(has_queued_items, process)
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: not is_ready(server.url), process)
            assert server.post("align", MAX_ITEMS[0], **authorized).status_code == 503
            time.sleep(1)
            replica.resume()
            assert in_flight.result() == expected[0].selected
        log_directory = next(
            Path(argument.partition("=")[2])
            for argument in find_descendants(process, "gcs_server")[0].cmdline()
            if argument.startswith("--log_dir=")
        )
        assert process.communicate(timeout=120) == ("", "Loading the models\n")
        assert process.returncode == 0
        assert not list_surviving_descendants(process)
    log_files = filter(Path.is_file, log_directory.rglob("*"))
    assert not [path for path in log_files if SECRET.encode() in path.read_bytes()]


@contextmanager
def start_server_with_suspended_proxy(port):
    """Yield the process of `argalign serve`, and Ray's proxy, suspended before it listens."""
    options = ("--aligner", "first", "--set", "infer_conclusions=false", "--set", "verify=false")
    with start_command("serve", "--port", port, *options) as process:

        def find_proxies():
            process.descendants |= set(process.children(recursive=True))
            return find_descendants(process, "ProxyActor")

        wait_until(find_proxies, process)
        (proxy,) = find_proxies()
        proxy.suspend()
        yield process, proxy


def test_server_waits_for_a_slow_proxy():
    port = find_free_port()
    with start_server_with_suspended_proxy(port) as (process, proxy):
        time.sleep(18)  # Ray's default is three readiness checks of 5 s.
        proxy.resume()
        assert process.stdout.readline().startswith("Ready at")
        wait_until(lambda: is_ready(f"http://127.0.0.1:{port}"), process)
        assert proxy.is_running()


@pytest.mark.parametrize("failing_call", ["start", "run"])
@pytest.mark.parametrize("error", [TimeoutError("no proxy"), ActorDiedError()])
def test_proxy_failure_is_a_user_error_and_shuts_serve_down(monkeypatch, failing_call, error):
    serve = Mock(**{"status.return_value.proxies": {}, f"{failing_call}.side_effect": error})
    monkeypatch.setattr(ray_serve, "serve", serve)
    with (
        pytest.raises(UserError, match="Ray Serve did not start on localhost:1 "),
        ray_serve.deploy_application(None, "localhost", 1),
    ):
        pass
    serve.shutdown.assert_called_once()


def test_model_load_failure_prints_one_line(tiny, tmp_path):
    (tmp_path / "config.json").write_bytes(Path(tiny("gpt2"), "config.json").read_bytes())
    options = ("--aligner", "npmi", "--set", f"scoring_model={tmp_path}")
    options += ("--set", "infer_conclusions=false", "--set", "verify=false")
    result = run_command("serve", "--port", find_free_port(), *options)
    assert (result.returncode, result.stdout) == (2, "")
    last_line = result.stderr.splitlines()[-1]
    assert last_line.startswith("argalign: the models did not load: cannot load")
