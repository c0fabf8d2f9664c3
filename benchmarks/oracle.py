"""The rate and memory use of the oracle's subset search."""

import subprocess
import tempfile
from itertools import combinations, cycle, islice
from operator import eq
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from rouge_score.rouge_scorer import RougeScorer

from argalign_ray.config.settings import GAP_TOKEN, OracleSettings
from argalign_ray.generators.prompts import format_premise
from argalign_ray.metrics.rouge import ROUGE_COLUMNS, RougeReference
from argalign_ray.stages.oracle import OracleStage
from benchmarks.generators import load_decoders
from benchmarks.measure import (
    measure_seconds,
    print_ratio,
    print_row,
    read_released,
    sample_evenly,
    track_child_memory,
    write_abstracts,
)
from tests.support import ARGALIGN


def benchmark_oracle(options):
    """Uses 8 or 9 premise sentences, because the peer takes minutes for a typical abstract."""
    generator, decode_with_peer = load_decoders(options)
    short = [abstract for abstract in read_released(options) if len(abstract.premise) in (8, 9)]
    abstracts, scorer = sample_evenly(short, 4 * options.scale), RougeScorer(ROUGE_COLUMNS)

    def sum_rouge(abstract, text):
        return sum(
            score.fmeasure for score in scorer.score(abstract.conclusion_text, text).values()
        )

    def search_with_peer(abstract):
        subsets = combinations(range(len(abstract.premise)), 5)
        sources = (
            format_premise(abstract.premise, subset, "oracle", GAP_TOKEN) for subset in subsets
        )
        return max(sum_rouge(abstract, text) for text in decode_with_peer(sources))

    def time_rouge(*arguments, score=RougeReference.__call__):
        seconds, scores = measure_seconds(score, *arguments)
        rouge_durations.append(seconds)
        return scores

    decode_with_peer(["Warm up."])
    peer_seconds, expected = measure_seconds(list, map(search_with_peer, abstracts))
    generator(["Warm up."])
    spec = SimpleNamespace(config=generator.codec.config, run=None, load=lambda _: generator)
    search = OracleStage(spec, None, OracleSettings(), ensemble=None, metric=None).process_records
    rouge_durations = []
    with mock.patch.object(RougeReference, "__call__", time_rouge):
        seconds, results = measure_seconds(search, abstracts)
    count = sum(result.subsets for result in results)
    actual = [sum_rouge(result, result.prediction) for result in results]
    print_row(f"argalign, {count} subsets", f"{count / seconds:.2f} subsets/s")
    note = f"{sum(map(eq, actual, expected, strict=True))} of {len(abstracts)} equal best scores"
    print_row("generate and rouge-score", f"{count / peer_seconds:.2f} subsets/s", note)
    print_ratio("speedup", peer_seconds / seconds, 4)
    print_row("time share of ROUGE", f"{sum(rouge_durations) / seconds:.2%}", "target under 5%")


def benchmark_oracle_memory(options):
    """The copy generator, so that many abstracts pass through a Ray Tune worker."""
    abstracts = read_released(options)
    for count in (40 * options.scale, 400 * options.scale):
        with (
            tempfile.TemporaryDirectory() as directory,
            track_child_memory("argalign_ray oracle") as driver,
            track_child_memory("ray::") as worker,
        ):
            source = write_abstracts(Path(directory, "in.jsonl"), islice(cycle(abstracts), count))
            command = [*ARGALIGN, "oracle", source, "--model", "copy", "--aligner", "rand"]
            command += ["--workers", "2", "--out", f"{directory}/out"]
            subprocess.run(command, check=True, capture_output=True)
        sizes = f"driver {driver.bytes / 1e6:.0f} MB, worker {worker.bytes / 1e6:.0f} MB"
        print_row(f"{count} abstracts", sizes)
