"""A command's input: validated, counted and fingerprinted in one pass, and readable again.

Records from Parquet files and run directories are kept as row references, which workers resolve
themselves. Any other record is kept in a temporary file.
"""

import hashlib
import json
import pickle
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import IO, NamedTuple

from argalign_ray.config.settings import validate_split
from argalign_ray.corpus.deduplication import deduplicate_records
from argalign_ray.corpus.sources import addresses
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.corpus.sources.parquet_parts import ParquetPart, RowCursor, list_parquet_parts
from argalign_ray.corpus.updates import UpdateIndex
from argalign_ray.errors import UserError
from argalign_ray.progress import iterate_with_progress
from argalign_ray.records import SPLITS, Abstract, Record, Skip, require_abstract
from argalign_ray.storage.parquet import BATCH_SIZE, ColumnSummary, iterate_batches
from argalign_ray.storage.run import Run

Transform = Callable[[Iterable[Record]], Iterable[Record]]
"""Lazily yields exactly one record for each one that it reads."""


def read_records(
    inputs: Sequence[Address],
    split: str | Collection[str] | None = None,
    limit: int | None = None,
    prepare: Transform = iter,
    full_text: bool = False,
) -> Iterator[Record]:
    """Yield the abstracts in `inputs` without duplicates, and the skips.

    Args:
        inputs: The addresses.
        split: One split, "all" or several. An abstract without a split is always included.
        limit: The maximum number of abstracts.
        prepare: Applied before duplicates are removed.
        full_text: Whether to read the bodies of articles too.
    """
    with addresses.open_sources(inputs, full_text) as sources:
        records = addresses.read_sources(sources, applies_updates=not limit)
        yield from filter_records(deduplicate_records(prepare(records)), split, limit)


def filter_records(
    records: Iterable[Record], split: str | Collection[str] | None, limit: int | None
) -> Iterator[Record]:
    """Yield every skip, and the first `limit` abstracts that are in `split` or have no split."""
    splits = SPLITS if split in (None, "all") else [split] if isinstance(split, str) else split
    count = 0
    for record in records:
        if isinstance(record, Abstract):
            if record.split and record.split not in (splits or ()):
                continue
            count += 1
        yield record
        if count == limit:
            return


def _require_split(records: Iterable[Record], split: str | None) -> Iterator[Record]:
    """Yield `records`, then raise `UserError` if all of their abstracts are in other splits."""
    seen_splits = set()
    for record in records:
        if isinstance(record, Abstract):
            seen_splits.add(record.split or "")
        yield record
    if split in SPLITS and seen_splits and seen_splits.isdisjoint({split, ""}):
        cause = f"no abstracts in the split {split}, only in {' and '.join(sorted(seen_splits))}"
        raise UserError(f"{cause}; use --split all, or give more input")


def build_empty_input_error(
    inputs: Sequence[Address], skip_count: int, skip: Skip | None
) -> UserError:
    names = ", ".join(map(addresses.redact_address, inputs))
    if skip is None:
        hint = "check the input, and if it has splits, use --split all"
        return UserError(f"no abstracts in {names}; {hint}")
    if skip_count == 1:
        return UserError(f"nothing usable in {skip}")
    return UserError(f"nothing usable in {names}: {skip_count:,} skipped, the first at {skip}")


class RowReference(NamedTuple):
    """An abstract in a Parquet part, with the two fields that deduplication can change."""

    part: int
    row: int
    id: str
    split: str | None


@dataclass
class RowReader:
    """Resolves row references. It can be sent to workers before its first use."""

    parts: Sequence[ParquetPart] = ()
    prepare: Transform = iter
    _cursor: RowCursor | None = field(default=None, init=False)

    def can_read_parts(self) -> bool:
        with suppress(OSError):
            return all(part.file.get_stamp(False) == part.version for part in self.parts)
        return False

    def read_abstracts(self, references: Iterable[RowReference]) -> Iterator[Abstract]:
        for index, group in groupby(references, lambda reference: reference.part):
            if not self._cursor or self._cursor.part is not self.parts[index]:
                self._cursor = RowCursor(self.parts[index])
            rows = list(group)
            records = self.prepare(self._cursor.read_records([item.row for item in rows]))
            for row, abstract in zip(rows, map(require_abstract, records), strict=True):
                is_same = (abstract.id, abstract.split) == (row.id, row.split)
                yield abstract if is_same else replace(abstract, id=row.id, split=row.split)


class Dataset(ColumnSummary):
    def __init__(self, spool: IO[bytes], reader: RowReader) -> None:
        super().__init__()
        self.reader, self._spool = reader, spool
        self._content_hash, self._headings_hash = hashlib.sha256(), hashlib.sha256()
        self.missing_conclusion_count = self.skip_count = 0
        self.first_skip: Skip | None = None

    @classmethod
    @contextmanager
    def from_records(
        cls, records: Iterable[Record], inputs: Sequence[Address]
    ) -> Iterator[Dataset]:
        """Copy `records` to a temporary file. Raises `UserError` if none is an abstract."""
        with cls.spool_records(records) as dataset:
            yield dataset._require_abstracts(inputs)

    @classmethod
    @contextmanager
    def spool_records(cls, records: Iterable[Record]) -> Iterator[Dataset]:
        """Like `from_records`, but the result may be empty."""
        with tempfile.TemporaryFile() as spool:
            dataset = cls(spool, RowReader())
            for record in iterate_with_progress(records, "read"):
                dataset.add_record(record)
            yield dataset

    @classmethod
    @contextmanager
    def open(
        cls,
        inputs: Sequence[Address],
        split: str | None = None,
        limit: int | None = None,
        prepare: Transform = iter,
        full_text: bool = False,
    ) -> Iterator[Dataset]:
        """Like `from_records(read_records(...))`, but Parquet input is not copied."""
        validate_split(split)

        def select_records(records: Iterable[Record]) -> Iterator[Record]:
            unique_records = deduplicate_records(prepare(records))
            return filter_records(_require_split(unique_records, split), split, limit)

        with addresses.open_sources(inputs, full_text) as sources:
            if not (parts := list_parquet_parts(sources)):
                records = select_records(addresses.read_sources(sources, applies_updates=not limit))
                with cls.from_records(records, inputs) as dataset:
                    yield dataset
                return
            with tempfile.TemporaryFile() as spool, closing(UpdateIndex()) as updates:
                dataset = cls(spool, reader := RowReader(parts, prepare))
                dataset._index_parts(lambda rows: select_records(updates.register_records(rows)))
                if updates.has_updates and not limit and addresses.can_have_updates(sources):
                    spool.seek(0)
                    dataset = cls(spool, reader)
                    dataset._index_parts(
                        lambda rows: select_records(updates.apply_to_records(rows))
                    )
                yield dataset._require_abstracts(inputs)

    @classmethod
    @contextmanager
    def from_run(cls, run: Run) -> Iterator[Dataset]:
        """Refer to all abstracts of a finished run, and include its skips."""
        with tempfile.TemporaryFile() as spool:
            dataset = cls(spool, RowReader(list_parquet_parts([addresses.RunSource(run)])))
            dataset._index_parts(lambda records: chain(run.skips(), records))
            yield dataset

    def _index_parts(self, select: Callable[[Iterator[Record]], Iterable[Record]]) -> None:
        """`select` must be lazy, so that each abstract that it yields is from the last row read."""
        position = 0, 0

        def read_parts() -> Iterator[Record]:
            nonlocal position
            for index, part in enumerate(self.reader.parts):
                for row, record in part.enumerate_records():
                    position = index, row
                    yield record

        for record in iterate_with_progress(select(read_parts()), "read"):
            self.add_record(record, position)

    def add_record(self, record: Record, position: tuple[int, int] | None = None) -> None:
        """Append `record`. Call this only before the dataset is iterated."""
        if isinstance(record, Skip):
            pickle.dump(record, self._spool)
            self.skip_count += 1
            self.first_skip = self.first_skip or record
            return
        pickle.dump((*position, record.id, record.split) if position else record, self._spool)
        self.add_abstract(record)
        self.missing_conclusion_count += not record.conclusion
        self._headings_hash.update(ascii(record.sections).encode())
        # Scores are excluded, because their last digits vary with the precision.
        content = record.premise, record.conclusion, record.selected, record.split
        text = json.dumps([record.id, sorted(record.keys), *content], sort_keys=True)
        self._content_hash.update(text.encode())
        if record.body_passages:
            self._content_hash.update(ascii(record.body_passages).encode())

    def _require_abstracts(self, inputs: Sequence[Address]) -> Dataset:
        if not self.count:
            raise build_empty_input_error(inputs, self.skip_count, self.first_skip)
        return self

    @property
    def fingerprint(self) -> str:
        """Depends only on the content, so that a moved or re-saved file is the same input."""
        return f"{self.count} abstracts with digest {self._content_hash.hexdigest()[:16]}"

    @property
    def headings_digest(self) -> str:
        """Separate from the fingerprint, because few results depend on headings."""
        return self._headings_hash.hexdigest()[:16]

    def hash_scores(self, aligners: Sequence[str]) -> str:
        digest = hashlib.sha256()
        for abstract in self.iterate_abstracts():
            digest.update(repr([abstract.id, *(abstract.scores[n] for n in aligners)]).encode())
        return digest.hexdigest()[:12]

    def _iterate_spool(self) -> Iterator[Record | tuple]:
        offset = 0  # Each iterator has its own, so that several can be in use.
        for _ in range(self.count + self.skip_count):
            self._spool.seek(offset)
            item, offset = pickle.load(self._spool), self._spool.tell()
            yield item

    def iterate_references(self) -> Iterator[RowReference]:
        return (RowReference(*item) for item in self._iterate_spool() if isinstance(item, tuple))

    def iterate_abstracts(self) -> Iterator[Abstract]:
        if not self.reader.parts:
            return (item for item in self._iterate_spool() if isinstance(item, Abstract))
        batches = iterate_batches(self.iterate_references(), BATCH_SIZE)
        return chain.from_iterable(map(replace(self.reader).read_abstracts, batches))

    def iterate_skips(self) -> Iterator[Skip]:
        return (item for item in self._iterate_spool() if isinstance(item, Skip))
