"""Parquet input with access by row index, so that workers read it without a copy."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from argalign_ray.corpus.readers.rows import parse_row
from argalign_ray.corpus.sources.addresses import FileSource, RunSource, Source
from argalign_ray.corpus.sources.file_splits import apply_file_split
from argalign_ray.errors import UserError
from argalign_ray.records import Abstract, Record
from argalign_ray.storage.location import Location
from argalign_ray.storage.parquet import BATCH_SIZE, decode_rows, open_parquet, read_table


@dataclass(frozen=True)
class ParquetPart:
    """A user's Parquet file, or one shard of a run directory."""

    file: FileSource
    is_run_shard: bool
    version: str
    """The file's size and modification time before it was first read."""

    def enumerate_records(self) -> Iterator[tuple[int, Record]]:
        """Yield each record with its row index, which is meaningless for a file-level skip."""
        if self.is_run_shard:
            return enumerate(read_table(self.file.location, Abstract))
        return (
            (int(number) - 1 if number.isdecimal() else -1, record)
            for record in self.file.read()
            for number in [record.place.rpartition(":")[2]]
        )


def list_parquet_parts(sources: Sequence[Source]) -> list[ParquetPart]:
    """Return the files of `sources`, or an empty list unless all of them are Parquet."""
    parts = []
    for source in sources:
        if isinstance(source, RunSource):
            files = [FileSource(location) for location in source.run.list_shard_files()]
        elif isinstance(source, FileSource) and source.location.path.lower().endswith(".parquet"):
            files = [source]
        else:
            return []
        parts += [ParquetPart(file, file is not source, file.get_stamp(False)) for file in files]
    return parts


class RowCursor:
    """Reads rows of one part. It reads forward, so a large row group is decoded only once."""

    def __init__(self, part: ParquetPart) -> None:
        self.part = part
        self._batches: Iterator[Any] = iter(())
        self._batch: Any = ()
        self._batch_start = self._group_end = 0

    def read_records(self, indices: Sequence[int]) -> list[Record]:
        """Return the records at ascending row `indices`.

        Raises:
            UserError: The file has changed since its part was created.
        """
        file, records = self.part.file, list[Record]()
        if file.get_stamp(False) != self.part.version:
            raise UserError(f"{file.location} changed while it was read; use a file that is final")
        while len(records) < len(indices):
            self._seek_row(indices[len(records)])
            end = bisect_right(indices, self._batch_start + len(self._batch) - 1)
            batch_indices = indices[len(records) : end]
            batch = self._batch.take([index - self._batch_start for index in batch_indices])
            if self.part.is_run_shard:
                records += decode_rows(batch, Abstract)
                continue
            for index, row in zip(batch_indices, batch.to_pylist(), strict=True):
                record = parse_row(row, f"{file.location}:{index + 1}", keeps_columns=True)
                records.append(apply_file_split(record, file.split))
        return records

    def _seek_row(self, index: int) -> None:
        if not self._batch_start <= index < self._group_end:
            self._batches, self._batch = _iterate_row_group(self.part.file.location, index), ()
            self._batch_start, self._group_end, self._batch = next(self._batches)
        while index >= self._batch_start + len(self._batch):
            self._batch_start, self._group_end, self._batch = next(self._batches)


def _iterate_row_group(location: Location, index: int) -> Iterator[tuple[int, int, Any]]:
    """Yield each batch of the row group of row `index`, after its start and the group's end.

    As a method, this would form a reference cycle with its cursor, which keeps the file open.
    """
    with open_parquet(location) as file:
        row_groups = map(file.metadata.row_group, range(file.num_row_groups))
        starts = [0, *accumulate(row_group.num_rows for row_group in row_groups)]
        group = bisect_right(starts, index) - 1
        batch_start, group_end = starts[group : group + 2]
        for batch in file.iter_batches(BATCH_SIZE, [group], use_threads=False):
            yield batch_start, group_end, batch
            batch_start += len(batch)
