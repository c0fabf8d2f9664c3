"""Inputs, timers, memory monitors and output lines that the benchmarks share."""

import re
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

import argalign_ray
from argalign_ray.progress import run_periodically
from tests.support import write_jsonl


def require_path(path):
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; set --data")
    return path


def read_released(options, name="test-mask-npmi"):
    """Return the abstracts of one released ARG-ALIGN file."""
    path = require_path(options.data / f"arg-align/PMCOA-Feb23-2022-{name}.jsonl")
    return list(argalign_ray.read(path))


def write_abstracts(path, abstracts):
    """Write `abstracts` as JSON Lines. Each gets a new id, so the input may hold duplicates."""
    rows = (
        {"id": f"row-{index}", "premise": abstract.premise, "conclusion": abstract.conclusion}
        for index, abstract in enumerate(abstracts)
    )
    return write_jsonl(path, rows)


def sample_evenly(items, count):
    return items[:: max(1, len(items) // count)][:count]


def measure_seconds(function, *arguments, repeats=1, clock=time.perf_counter):
    """Return the minimum duration of `repeats` calls, and the last result."""
    durations = []
    for _ in range(repeats):
        start = clock()
        result = function(*arguments)
        durations.append(clock() - start)
    return min(durations), result


def print_row(name, value, note=""):
    print(f"  {name:52}{value:>22}  {note}", flush=True)


def print_ratio(name, ratio, target):
    print_row(
        name, f"{ratio:.2f}x", f"target {target:g}x: {'met' if ratio >= target else 'MISSED'}"
    )


@contextmanager
def _track_peak(measure_bytes):
    peak = SimpleNamespace(bytes=0, next_sample_time=0)

    def sample_memory():
        # Reading a server's PSS takes 0.1 s, so sampling is limited to 1% of the elapsed time.
        if time.monotonic() >= peak.next_sample_time:
            seconds, size = measure_seconds(measure_bytes)
            peak.bytes = max(peak.bytes, size)
            peak.next_sample_time = time.monotonic() + 100 * seconds

    with run_periodically(0.5, sample_memory):
        yield peak


def track_child_memory(title=""):
    """Track the peak resident size of any one child whose command line contains `title`."""

    def measure_bytes():
        sizes = [0]
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, OSError):
                if title in " ".join(child.cmdline()):
                    status = Path(f"/proc/{child.pid}/status").read_text()
                    sizes += map(int, re.findall(r"VmHWM:\s*(\d+)", status))
        return max(sizes) * 1024

    return _track_peak(measure_bytes)


def measure_tree_memory(root):
    """Return the total PSS of `root` and its descendants, without the current process."""
    total = 0
    for process in {root, *root.children(recursive=True)} - {psutil.Process()}:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def track_tree_memory(root):
    """Track the peak of `measure_tree_memory`."""
    return _track_peak(lambda: measure_tree_memory(root))
