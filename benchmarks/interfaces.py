"""One table: each feature through each interface that offers it, with default settings."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil
import requests

import argalign_ray
from argalign_ray.storage.parquet import iterate_batches
from benchmarks.features import FEATURES
from benchmarks.measure import measure_seconds, track_tree_memory
from tests.support import ARGALIGN, read_jsonl

_SINGLE_PAIR_FEATURES = "irac-explain", "irac-retrieve"
"""Their command takes only one pair."""
_ROW = "| {:13}| {:7}| {:18}| {:>7} | {:>7} | {:>7} | {:>5} | {:>6} |"


def benchmark_interfaces(options):
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        directory = Path(temporary)
        benchmark = _Benchmark(options, directory, _prepare_models(options, directory, stack))
        print(_ROW.format("Feature", "Via", "Items", "Minimum", "Typical", "10x", "GB", "Ratio"))
        for interface in ("peers", "python", "cli", "jobs", "http"):
            if interface in options.way:
                getattr(benchmark, f"measure_{interface}")()


def _prepare_models(options, directory, stack):
    from benchmarks.ctranslate2_scorer import load_ctranslate2_scorer
    from benchmarks.generators import prepare_t5_model

    names, models = set(options.feature or FEATURES), {"corpus": str(options.data / "irac")}
    if "irac-explain" in names:
        models["irac"] = str(options.irac_model or directory / "irac")
        if not options.irac_model:
            argalign_ray.train_reasoner("sample:", models["irac"], workers=0, device=options.device)
    if names & {"generate", "oracle"}:
        models["t5"] = str(stack.enter_context(prepare_t5_model(options)))
    if "npmi" in names:
        models["gpt2"] = str(directory / "gpt2")
        load_ctranslate2_scorer(directory / "gpt2", options.device)  # Converts the model.
    return models


class _Benchmark:
    def __init__(self, options, directory, models):
        self.options, self.directory, self.models = options, directory, models
        self.sources, self.peer_seconds = {}, {}
        for name in dict.fromkeys(options.feature or FEATURES):
            feature, self.sources[name] = FEATURES[name], {}
            typical_size = feature.typical_size * options.scale
            for size in dict.fromkeys((feature.min_size, typical_size, 10 * typical_size)):
                (input_directory := directory / f"{name}-{size}").mkdir()
                self.sources[name][size] = str(feature.write_input(input_directory, options, size))

    def _list_features(self, attribute):
        return [name for name in self.sources if getattr(FEATURES[name], attribute)]

    def _print_result(self, name, interface, seconds_by_size, peak):
        """The ratio is the peer's duration over this interface's, on the largest input."""
        sizes, peer_seconds = list(self.sources[name]), self.peer_seconds.get(name)
        durations = [seconds_by_size.get(sizes[index]) for index in (0, -2, -1)]
        cells = [f"{seconds:.2f}" if seconds else "" for seconds in durations]
        cells.append(f"{peak.bytes / 1e9:.1f}")
        cells.append(f"{peer_seconds / durations[-1]:.1f}" if peer_seconds else "")
        print(_ROW.format(name, interface, ", ".join(map(str, sizes)), *cells), flush=True)

    def _build_arguments(self, name, source):
        feature, values = FEATURES[name], self.models | {"source": source}
        values["out"] = Path(tempfile.mkdtemp(dir=self.directory), "out")
        if name in _SINGLE_PAIR_FEATURES:
            values |= read_jsonl(Path(source).read_text())[0]
        arguments = [template.format(**values) for template in feature.command.split()]
        return arguments + ["--device", self.options.device] * feature.uses_device

    def _measure_in_subprocess(self, name, interface, sources):
        request = json.dumps([name, interface, sources, self.models, self.options.device])
        with track_tree_memory(psutil.Process()) as peak:
            output = subprocess.check_output([sys.executable, "-Wignore", "-m", __name__, request])
        durations = dict(zip(sources, json.loads(output.splitlines()[-1]), strict=True))
        self._print_result(name, interface, durations, peak)
        return max(durations.values())

    def _measure_each_size(self, name, interface, function, root_process):
        sources = self.sources[name].items()
        if name in _SINGLE_PAIR_FEATURES and interface == "CLI":
            sources = [min(sources)]
        with track_tree_memory(root_process) as peak:
            durations = {size: measure_seconds(function, name, path)[0] for size, path in sources}
        self._print_result(name, interface, durations, peak)

    def measure_peers(self):
        for name in self._list_features("peer"):
            largest = dict([max(self.sources[name].items())])
            self.peer_seconds[name] = self._measure_in_subprocess(name, "peer", largest)

    def measure_python(self):
        for name in self._list_features("python"):
            self._measure_in_subprocess(name, "Python", self.sources[name])

    def measure_cli(self):
        def run_command(name, source):
            command = [*ARGALIGN, *self._build_arguments(name, source)]
            result = subprocess.run(command, capture_output=True)
            assert not result.returncode, result.stderr

        for name in self.sources:
            self._measure_each_size(name, "CLI", run_command, psutil.Process())

    def measure_jobs(self):
        from tests.execution.cluster import Cluster, is_loopback_only, wait_for_output

        def run_job(name, source):
            wait_for_output(cluster.submit_job(*self._build_arguments(name, source)))

        if not is_loopback_only():
            return print("  jobs not run: `ray start` needs a loopback-only network namespace")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            cluster = Cluster(Path(directory), cpus=self.options.cores)
            try:
                cluster.start_head()
                seconds, _ = measure_seconds(
                    lambda: wait_for_output(cluster.submit_job("align", "--help"))
                )
                print(_ROW.format("--help", "job", "", f"{seconds:.2f}", *[""] * 4), flush=True)
                for name in self._list_features("runs_as_job"):
                    self._measure_each_size(name, "job", run_job, cluster.nodes[0])
            finally:
                cluster.kill_last_node()

    def measure_http(self):
        from benchmarks.serving import start_server

        def post_items(name, source):
            route, build_item = FEATURES[name].http
            for batch in iterate_batches(map(build_item, read_jsonl(Path(source).read_text())), 64):
                results = requests.post(f"{url}/v1/{route}", json=batch).json()
                assert not any("error" in result for result in results), results

        command = [*ARGALIGN, "serve", "--device", self.options.device]
        command += [
            f"--model={name}={self.models[name]}" for name in self.models.keys() & {"t5", "irac"}
        ]
        with start_server(command) as (url, server):
            for name in self._list_features("http"):
                self._measure_each_size(name, "HTTP", post_items, server)


def _measure_calls(name, interface, sources, models, device):
    """Print each call's duration. As in a notebook, libraries are imported, and no model loaded."""
    feature = FEATURES[name]
    if feature.uses_device:
        from transformers import AutoModel, Trainer  # noqa: F401
    argalign_ray.align  # noqa: B018
    resources, durations = {"device": device} if feature.uses_device else {}, []
    for source in sources.values():
        with tempfile.TemporaryDirectory() as directory:
            if interface == "peer":
                function = partial(feature.peer, source, models, device)
            else:
                function = partial(feature.python, source, f"{directory}/out", models, **resources)
            durations.append(measure_seconds(function)[0])
    print(json.dumps(durations))


if __name__ == "__main__":
    _measure_calls(*json.loads(sys.argv[1]))
