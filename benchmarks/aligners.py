"""The rates of npmi, nppl and csim, in-process and on Ray Data."""

import os
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import mean
from unittest import mock

import numpy as np
import pandas
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import argalign_ray
from argalign_ray.aligners.ensemble import AlignerEnsemble, AlignerEnsembleSpec
from argalign_ray.config.settings import (
    PAPER_EMBEDDING_MODEL,
    PAPER_SCORING_MODEL,
    AlignSettings,
    ResourceSettings,
)
from argalign_ray.execution.runtime import connect_to_ray
from argalign_ray.models.devices import has_bfloat16
from argalign_ray.pipelines import align, stage_run
from argalign_ray.selftest import peers
from benchmarks.ctranslate2_scorer import load_ctranslate2_scorer
from benchmarks.measure import (
    measure_seconds,
    print_ratio,
    print_row,
    read_released,
    sample_evenly,
    track_child_memory,
    write_abstracts,
)

LIKELIHOOD_ALIGNERS = ["npmi", "nppl"]


def load_ensemble(names, **resource_options):
    spec = AlignerEnsembleSpec.resolve(AlignSettings(aligners=names))
    return AlignerEnsemble(spec, ResourceSettings(**resource_options))


def _measure_ensemble(names, abstracts, options):
    ensemble = load_ensemble(names, device=options.device)
    ensemble(abstracts[:1] if options.device == "cpu" else read_released(options, "dev-mask"))
    seconds, aligned = measure_seconds(ensemble, abstracts)
    print_row(f"argalign, {ensemble.precision}", f"{len(abstracts) / seconds:.3f} abstracts/s")
    return seconds, aligned


def _measure_peer(name, scorer, aligned):
    """Print the peer's rate and its agreement with `aligned`, and return its duration."""
    scorer(aligned[:1])
    seconds, tables = measure_seconds(scorer, aligned)
    note = f"{peers.count_equal_selections(tables, aligned)} of {len(tables)} equal selections"
    print_row(name, f"{len(tables) / seconds:.3f} abstracts/s", note)
    return seconds


def benchmark_likelihood(options):
    on_gpu = options.device == "cuda"
    abstracts = sample_evenly(read_released(options), (1752 if on_gpu else 32) * options.scale)
    seconds, aligned = _measure_ensemble(LIKELIHOOD_ALIGNERS, abstracts, options)
    if on_gpu:
        print_row(torch.cuda.get_device_name(), "", "target on an H100: 2,000 abstracts/s")
    if uses_bfloat16 := has_bfloat16(torch.device(options.device)):
        scorer = peers.load_sorted_batch_scorer(PAPER_SCORING_MODEL, options.device, "bfloat16")
        peer_seconds = _measure_peer("transformers, bfloat16, sorted batches", scorer, aligned)
        print_ratio("speedup", peer_seconds / seconds, 4 if on_gpu else 2)
    with tempfile.TemporaryDirectory() as directory:
        scorer = load_ctranslate2_scorer(Path(directory, "model"), options.device)
    peer_seconds = _measure_peer("CTranslate2 score_batch, float32", scorer, aligned)
    print_ratio("speedup", peer_seconds / seconds, 3 if uses_bfloat16 else 1.5)

    tokenizer = AutoTokenizer.from_pretrained(PAPER_SCORING_MODEL)
    model = AutoModelForCausalLM.from_pretrained(PAPER_SCORING_MODEL).to(options.device)
    score_text = partial(peers.compute_log_probability, model, tokenizer)

    def score_in_four_passes(abstracts):
        """The authors' method: three passes per sentence for npmi, and a fourth for nppl."""
        for abstract in abstracts:
            for sentence in abstract.premise:
                score_text(f"{abstract.conclusion_text} {sentence}")
            for _ in abstract.premise[1:]:
                score_text(abstract.conclusion_text)
        return [peers.compute_paper_scores(score_text, abstract) for abstract in abstracts]

    subset = abstracts[: 4 * options.scale]
    seconds, aligned = _measure_ensemble(LIKELIHOOD_ALIGNERS, subset, options)
    speedup = _measure_peer("the authors' four passes", score_in_four_passes, aligned) / seconds
    if uses_bfloat16:
        print_ratio("speedup", speedup, 10)
    else:
        print_row("speedup", f"{speedup:.2f}x", "no target without bfloat16")


def benchmark_csim(options):
    abstracts = sample_evenly(read_released(options, "test-mask-csim"), 128 * options.scale)
    seconds, aligned = _measure_ensemble(["csim"], abstracts, options)
    scorer = peers.load_encode_scorer(PAPER_EMBEDDING_MODEL, options.device)
    peer_seconds = _measure_peer("SentenceTransformer.encode, in one call", scorer, aligned)
    print_ratio("speedup", peer_seconds / seconds, 2)


def benchmark_ray(options):
    """Each worker's first call counts as start-up. A CPU gets small shards, Ray's worst case."""
    on_gpu = options.device == "cuda"
    workers = torch.cuda.device_count() if on_gpu else options.cores
    # The same abstracts repeat, so that timed calls cost the same as start-up calls.
    abstracts = sample_evenly(read_released(options), 1752 if on_gpu else 8 * options.scale)
    seconds, _ = _measure_ensemble(LIKELIHOOD_ALIGNERS, abstracts, options)
    count = 100_000 if on_gpu else len(abstracts) * 4 * workers
    small_shards = {"shard_size": len(abstracts), "shards": 4 * workers}
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        peak = stack.enter_context(track_child_memory("MapWorker"))
        if not on_gpu:
            stack.enter_context(
                mock.patch.object(stage_run, "plan_shards", return_value=small_shards)
            )
        source = write_abstracts(Path(directory, "in.jsonl"), islice(cycle(abstracts), count))
        output = Path(directory, "run")
        keywords = {"aligners": LIKELIHOOD_ALIGNERS, "workers": workers, "device": options.device}
        align_corpus = partial(argalign_ray.align_corpus, **keywords)
        total_seconds, run = measure_seconds(align_corpus, source, output)
        end_times = sorted(shard.stat().st_mtime for shard in (output / "records").iterdir())
    shard_size = run.manifest["shard_size"]
    first_count = workers * (align.GPU_BATCH_SIZE // shard_size if on_gpu else 1)
    duration = mean(end_times[-workers:]) - mean(end_times[first_count - workers : first_count])
    rate = (count - first_count * shard_size) / duration
    print_row(f"Ray Data, {workers} workers, once started", f"{rate:.3f} abstracts/s")
    print_ratio("relative to in-process", rate * seconds / len(abstracts), 0.8 if on_gpu else 0.9)
    print_row(f"{count:,} abstracts from start to end", f"{count / total_seconds:.3f} abstracts/s")
    print_row(
        "largest actor", f"{peak.bytes / 1e9:.2f} GB", "" if on_gpu else "target: at most 2 GB"
    )


class _TimedAlignStage(argalign_ray.AlignStage):
    def __call__(self, batch):
        output = super().__call__(batch)
        row_count = len(batch["id"])
        return output | {
            "ended_at": np.full(row_count, time.time()),
            "actor": np.full(row_count, os.getpid()),
        }


def benchmark_stage(options):
    """`read_parquet`, `map_batches(AlignStage)` and `write_parquet`, with one actor per core.

    Each actor's first batch counts as start-up. Every batch has the same abstracts.
    """
    import ray.data

    abstracts = sample_evenly(read_released(options), 16 * options.scale)
    seconds, expected = _measure_ensemble(["npmi"], abstracts, options)
    on_gpu, size = options.device == "cuda", len(abstracts)
    actor_count = torch.cuda.device_count() if on_gpu else options.cores
    with tempfile.TemporaryDirectory() as directory, connect_to_ray():
        rows = [
            {"id": item.id, "premise": item.premise, "conclusion": item.conclusion}
            for item in abstracts
        ]
        pandas.DataFrame(rows * 4 * actor_count).to_parquet(Path(directory, "input.parquet"))
        # Ray reads a small file as one block, which only one actor would process.
        dataset = ray.data.read_parquet(directory).repartition(4 * actor_count)
        dataset.map_batches(
            _TimedAlignStage,
            fn_constructor_kwargs={"aligners": ["npmi"], "device": options.device},
            compute=ray.data.ActorPoolStrategy(size=actor_count, max_tasks_in_flight_per_actor=1),
            batch_size=size,
            num_cpus=0.4,  # One thread each, and a CPU stays free for reading and writing.
            num_gpus=int(on_gpu),
        ).write_parquet(output := f"{directory}/output")
        frame = pandas.read_parquet(output)
    selections = {abstract.id: abstract.selected["npmi"] for abstract in expected}
    equal_count = sum(
        list(row.selected["npmi"]) == selections[row.id] for row in frame.itertuples()
    )
    actors = frame.groupby("actor").ended_at
    rate = ((actors.count() - size) / (actors.max() - actors.min())).sum()
    note = f"{equal_count} of {len(frame)} equal selections"
    print_row(f"AlignStage, {actor_count} actors, once started", f"{rate:.3f} abstracts/s", note)
    print_ratio("relative to in-process", rate * seconds / size, 0.9)
