"""Chat endpoints: failures against a mock server, and a full run against `transformers serve`."""

import json
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import psutil
import pytest

from argalign_ray.config.settings import DecodingSettings, ResourceSettings
from argalign_ray.errors import UserError
from argalign_ray.generators import openai
from argalign_ray.generators.registry import resolve_generator
from tests.chat_endpoint import serve_answers
from tests.execution.processes import find_free_port, is_ready
from tests.support import ROWS, require_hub_model

KEY = "sk-invented-0123456789"
TEST_ROWS = [row for row in ROWS if row["split"] == "test"]
GENERATE = ("generate", "sample:", "--model", "openai:ft:mine", "--aligner", "first", "--out", "g")


@pytest.fixture
def endpoint(serve, monkeypatch):
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        request_log, faults, in_flight = [], {}, [0]

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = request["messages"][0]["content"]
            with lock:
                self.request_log.append(request)
                self.in_flight.append(self.in_flight[-1] + 1)
            time.sleep(0.02)
            fault = next((self.faults[key] for key in self.faults if key in text), [])
            fault = fault.pop() if fault else None
            choice = {"message": {"content": "" if fault == "empty" else text[-30:]}}
            body = {"choices": [choice | {"finish_reason": "stop"}]}
            if isinstance(fault, int):
                body = {"error": {"message": f"you sent {self.headers['Authorization']}"}}
            with lock:
                self.in_flight.append(self.in_flight[-1] - 1)
            self.send_response(fault if isinstance(fault, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(b"<html>" if fault == "html" else json.dumps(body).encode())

    monkeypatch.setenv("OPENAI_BASE_URL", serve(Handler) + "/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return Handler


def test_failed_requests_are_skipped_and_retried_on_rerun(cli, endpoint, tmp_path):
    faults = [[429], [500] * 5, ["empty"], ["html"], [400]]
    endpoint.faults = {
        row["premise"][0]: fault for row, fault in zip(TEST_ROWS, faults, strict=False)
    }
    outcome = cli(*GENERATE, "--workers", 3)
    assert max(endpoint.in_flight) in (2, 3)
    assert [row["id"] for row in cli("export", "g", "--skipped").rows] == [
        row["id"] for row in TEST_ROWS[1:5]
    ]
    (result,) = json.loads(cli("evaluate", "g", "--json").out)
    assert (result["abstracts"], result["not_scored"]) == (8, {openai.FAILED: 4})
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert KEY not in f"{outcome} {stored} {cli('export', 'g', '--skipped')}"

    endpoint.request_log.clear()
    cli(*GENERATE)
    assert len(endpoint.request_log) == 4
    assert [row["id"] for row in cli("export", "g").rows] == [row["id"] for row in TEST_ROWS]
    assert cli("export", "g", "--skipped").rows == []


@pytest.mark.parametrize(
    ("status", "expected"), [(401, "OPENAI_API_KEY"), (404, "has no model 'ft:mine'")]
)
def test_fatal_status_stops_run_and_keeps_cached_responses(cli, endpoint, status, expected):
    endpoint.faults = {TEST_ROWS[6]["premise"][0]: [status]}
    outcome = cli(*GENERATE, "--workers", 2)
    assert expected in outcome.error_message
    assert KEY not in outcome.err
    assert cli(*GENERATE).status == 0
    assert len(endpoint.request_log) == 13


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ((400, {"param": "temperature", "code": "unsupported_value"}), "--set temperature=none"),
        ((400, {"param": "max_tokens", "code": "invalid_value"}), "refuses max_tokens=128"),
        ((400, {"code": "model_not_found"}), "or has retired it"),
        ({"message": {"content": ""}, "finish_reason": "length"}, "--set max_tokens=4096"),
        ({"message": {"content": "<think>Hm"}, "finish_reason": "length"}, "--set max_tokens=4096"),
    ],
)
def test_wrong_setting_stops_after_one_request(cli, serve, monkeypatch, answer, expected):
    log = serve_answers(serve, monkeypatch, [answer, "Cramps fell."])
    assert expected in cli(*GENERATE).error_message
    assert len(log) == 1
    assert cli(*GENERATE, "--set", "temperature=none", "--set", "max_tokens=4096").status == 0
    assert "temperature" not in log[-1]


def test_exhausted_quota_cancels_the_remaining_requests(cli, serve, monkeypatch):
    monkeypatch.setattr(openai, "_MAX_RETRIES", 0)
    log = serve_answers(serve, monkeypatch, ["Cramps fell.", (429, {"code": "insufficient_quota"})])
    assert "no quota left" in cli(*GENERATE, "--workers", 2).error_message
    assert len(log) <= 3


def test_proxy_gets_the_token_parameter_that_it_supports(cli, serve, monkeypatch):
    error_response = 400, {"param": "max_tokens", "code": "unsupported_parameter"}
    log = serve_answers(serve, monkeypatch, [error_response, "Cramps fell."])
    assert cli(*GENERATE).status == 0
    assert [request.get("max_completion_tokens") for request in log] == [None] + [128] * 12


def test_worker_with_another_endpoint_sends_nothing(endpoint, monkeypatch):
    spec = resolve_generator("openai:any", DecodingSettings())
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(UserError, match="on every node"):
        spec.load(ResourceSettings())


def test_missing_endpoint_gives_one_line_error(cli, monkeypatch):
    assert "set OPENAI_API_KEY" in cli(*GENERATE).error_message
    monkeypatch.setattr(openai, "_MAX_RETRIES", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        assert "cannot reach" in cli(*GENERATE).error_message


def test_chat_export_matches_generate_prompt(cli, endpoint):
    cli("align", "sample:", "--aligner", "rand", "--out", "a")
    rows = cli("export", "a", "--format", "chat", "--split", "test").rows
    cli("generate", "a", "--model", "openai:ft:mine", "--workers", 1, "--out", "g")
    assert [request["messages"] for request in endpoint.request_log] == [
        row["messages"][:1] for row in rows
    ]
    assert rows[0]["messages"][1] == {"role": "assistant", "content": TEST_ROWS[0]["conclusion"][0]}
    assert (
        endpoint.request_log[0].items()
        >= {"model": "ft:mine", "temperature": 0.1, "max_tokens": 128}.items()
    )


def test_generator_without_cache_directory_repeats_requests(endpoint):
    generator = resolve_generator("openai:any", DecodingSettings()).load(ResourceSettings())
    assert generator(["Pain fell."]) == generator(["Pain fell."])
    assert [request["temperature"] for request in endpoint.request_log] == [0.1, 0.1]


@pytest.mark.slow
@pytest.mark.skipif(
    set(psutil.net_if_addrs()) != {"lo"}, reason="starts another project's server; see .ci/run"
)
def test_transformers_serve_matches_local_generation(cli, monkeypatch):
    model, port = require_hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"), find_free_port()
    arguments = ("generate", "sample:", "--aligner", "full", "--limit", 2, "--set", "max_tokens=16")
    cli(*arguments, "--model", model, "--out", "local")
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--dtype", "float32"]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as server:
        try:
            deadline = time.monotonic() + 300
            while not is_ready(f"http://127.0.0.1:{port}", "/health"):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.5)
            cli(
                *arguments,
                "--model",
                f"openai:{model}",
                "--set",
                "temperature=0",
                "--out",
                "served",
            )
        finally:
            server.terminate()
    local, served = (
        [row["prediction"] for row in cli("export", run).rows] for run in ("local", "served")
    )
    assert served == local
    assert len(local) == 2
