"""Applies a stage to a dataset shard by shard, into a resumable run directory."""

import logging
import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any, Protocol

import pyarrow as pa

from argalign_ray.execution.executor import Executor
from argalign_ray.pipelines.dataset import Dataset, RowReader, RowReference, build_empty_input_error
from argalign_ray.pipelines.reuse import ReusePolicy, commit_results
from argalign_ray.pipelines.text_counts import TextCounter, show_text_count
from argalign_ray.progress import create_progress_bar
from argalign_ray.records import Abstract, Record, Skip
from argalign_ray.storage import parquet
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import INPUT_SKIPS_FILE, Run, get_shard_name

log = logging.getLogger(__name__)

_MAX_SHARD_SIZE, _MAX_ARTICLE_SHARD_SIZE = 2048, 64
_REFERENCE_SCHEMA = pa.schema({"part": "int32", "row": "int64", "id": "string", "split": "string"})


class LoadedStage(Protocol):
    @property
    def precision(self) -> str: ...

    def process_records(self, abstracts: Sequence[Abstract], /) -> Sequence[Record]: ...


@dataclass(frozen=True)
class StageJob:
    """A stage, and how it runs.

    Attributes:
        load_stage: Called once in each worker. The stage returns its records in order.
        schema: The built-in columns of the output.
        executor: Where the shards run.
        options: For `Executor.map_shards`.
        min_shard_size: For `plan_shards`.
        gpu_batch_size: A GPU worker takes several shards per call, up to this many abstracts.
        policy: Lets an update reuse the results. None if the command has no `--update`.
        retry_reason: The reason of the skips that every later call computes again.
    """

    load_stage: Callable[[], LoadedStage]
    schema: pa.Schema
    executor: Executor
    options: Mapping[str, Any]
    min_shard_size: int = 1
    gpu_batch_size: int = 0
    policy: ReusePolicy | None = None
    retry_reason: str | None = None

    def build_schema(self, dataset: Dataset) -> pa.Schema:
        return pa.schema([*self.schema, *dataset.user_fields])

    def needs_retry(self, record: Record) -> bool:
        return isinstance(record, Skip) and record.reason == self.retry_reason


def plan_shards(dataset: Dataset, min_shard_size: int) -> dict[str, Any]:
    """Return the manifest's shard entries: about 256 shards, each small enough for memory."""
    max_size = _MAX_ARTICLE_SHARD_SIZE if dataset.body_count else _MAX_SHARD_SIZE
    size = min(max(math.ceil(dataset.count / 256), min_shard_size), max_size)
    return {"shard_size": size, "shards": math.ceil(dataset.count / size)}


def apply_stage(run: Run, dataset: Dataset, job: StageJob) -> None:
    """Compute the missing shards of `run`, and update the metadata in its finished ones.

    Args:
        run: Open for writing, with the entries of `plan_shards`.
        dataset: The input.
        job: The stage.

    Raises:
        UserError: Every abstract was skipped.
    """
    if len(missing := set(run.list_missing_shards())) < run.manifest["shards"]:
        _update_finished_shards(run, dataset, missing)
    compute_missing_shards(run, dataset, job)
    require_results(run, run.location)


def compute_missing_shards(run: Run, dataset: Dataset, job: StageJob) -> None:
    if missing := set(run.list_missing_shards()):
        reader = _write_shard_inputs(run, dataset, missing, job.executor)
        run.write_skips(INPUT_SKIPS_FILE, dataset.iterate_skips())
        size = run.manifest["shard_size"]
        finished_count = dataset.count - sum(min(size, dataset.count - n * size) for n in missing)
        if finished_count:
            log.info("Resuming: %d of %d abstracts are done", finished_count, dataset.count)
        create_worker = partial(_ShardWorker.load, run, reader, job, job.build_schema(dataset))
        options = {"gpu_group_size": max(1, job.gpu_batch_size // size), **job.options}
        with (
            create_progress_bar(run.kind, dataset.count, "abstracts", finished_count) as bar,
            show_text_count(run, bar),
        ):
            job.executor.map_shards(create_worker, sorted(missing), bar.update, **options)
    run.work_directory.remove()


def require_results(run: Run, output_directory: Location) -> None:
    """Raise `UserError`, which names `output_directory`, if `run` has skipped every abstract."""
    if not run.count():
        skips = list(run.skips())
        raise build_empty_input_error([output_directory.label], len(skips), skips[-1])


def _update_finished_shards(run: Run, dataset: Dataset, missing: set[int]) -> None:
    shards = parquet.iterate_batches(dataset.iterate_abstracts(), run.manifest["shard_size"])
    has_changed = False
    for shard, abstracts in enumerate(shards):
        if shard not in missing:
            file = run.get_shard_file(shard)
            has_changed |= parquet.update_metadata(file, abstracts, dataset.user_fields)
    if has_changed:
        run.update_manifest(metadata_version=uuid.uuid4().hex)  # For a corpus made from this run.
        log.info("Updated the stored titles, years, licences, DOIs or user columns")


def _write_shard_inputs(
    run: Run, dataset: Dataset, shards: set[int], executor: Executor
) -> RowReader | None:
    """Write row references and return their reader, or else copy the abstracts and return None."""
    reader = replace(dataset.reader)
    locations = [part.file.location for part in reader.parts]
    is_shared = bool(locations) and executor.can_workers_read(locations, reader.can_read_parts)
    schema = dataset.build_schema()
    rows = dataset.iterate_references() if is_shared else dataset.iterate_abstracts()
    for shard, batch in enumerate(parquet.iterate_batches(rows, run.manifest["shard_size"])):
        if shard in shards:
            file = run.scratch_directory / get_shard_name(shard)
            parquet.write_table(file, batch, _REFERENCE_SCHEMA if is_shared else schema)
    return reader if is_shared else None


@dataclass
class _ShardWorker:
    run: Run
    reader: RowReader | None
    stage: LoadedStage
    schema: pa.Schema
    policy: ReusePolicy | None
    text_counter: TextCounter

    @classmethod
    def load(cls, run: Run, reader: RowReader | None, job: StageJob, schema: Any) -> _ShardWorker:
        return cls(run, reader, job.load_stage(), schema, job.policy, TextCounter(run))

    def __call__(self, *shards: int) -> int:
        inputs = list(map(self._read_shard, shards))
        with self.text_counter.publish_count():
            records = iter(self.stage.process_records(list(chain.from_iterable(inputs))))
        for shard, abstracts in zip(shards, inputs, strict=True):
            pairs = list(zip(abstracts, islice(records, len(abstracts)), strict=True))
            commit_results(self.run, shard, pairs, self.schema, self.stage.precision, self.policy)
        return sum(map(len, inputs))

    def _read_shard(self, shard: int) -> list[Abstract]:
        file = self.run.scratch_directory / get_shard_name(shard)
        if self.reader:
            return list(self.reader.read_abstracts(parquet.read_table(file, RowReference)))
        return list(parquet.read_table(file, Abstract))
