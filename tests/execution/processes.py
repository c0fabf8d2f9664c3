"""Runs `argalign` in a subprocess, and inspects the processes that it starts."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import requests

from tests.support import ARGALIGN

PIN_TO_ONE_CPU = ("taskset", "-c", str(max(os.sched_getaffinity(0))))
"""A command prefix. Ray's worker then has one thread, so it rounds as the test process does."""


def _build_command(arguments, prefix):
    """Tests expect one worker per CPU, so GPUs are hidden unless an argument is `cuda`."""
    hide_gpus = () if "cuda" in arguments else ("env", "CUDA_VISIBLE_DEVICES=")
    return [*prefix, *hide_gpus, *ARGALIGN, *map(str, arguments)]


def run_command(*arguments, prefix=(), **options):
    """Run `argalign` to completion, under the command `prefix`, and return the result."""
    command = _build_command(arguments, prefix)
    return subprocess.run(command, capture_output=True, text=True, timeout=500, **options)


@contextmanager
def start_command(*arguments, prefix=()):
    """Yield `argalign` as a background process; on exit, kill it and its known descendants."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background jobs ignore SIGINT, and their children inherit that.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = psutil.Popen(_build_command(arguments, prefix), preexec_fn=restore_sigint, **pipes)
    process.descendants = set()
    try:
        yield process
    finally:
        kill_processes((process, *process.descendants))


def kill_processes(processes):
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def wait_until(condition, process, poll_seconds=0.02):
    """Poll until `condition()` is true, then record the descendants of `process`."""
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(poll_seconds)
    process.descendants |= set(process.children(recursive=True))


def find_descendants(process, *titles):
    """Return the recorded descendants of `process` whose command line contains any of `titles`."""
    matches = []
    for descendant in process.descendants:
        with suppress(psutil.Error):
            command_line = " ".join(descendant.cmdline())
            if any(title in command_line for title in titles):
                matches.append(descendant)
    return matches


def list_surviving_descendants(process):
    """Return the recorded descendants that are still alive 60 seconds after `process` exits."""
    process.wait()
    deadline = time.monotonic() + 60
    while (alive := list(filter(_is_alive, process.descendants))) and time.monotonic() < deadline:
        time.sleep(0.2)
    return alive


def _is_alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_ready(url, path="/healthz"):
    """Ray's proxy refuses connections while it starts, then holds requests until a replica runs."""
    with suppress(requests.ConnectionError, requests.Timeout):
        return requests.get(url + path, timeout=30).ok
