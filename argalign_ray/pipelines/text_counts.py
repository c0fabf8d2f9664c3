"""Progress within shards: workers publish how many texts their models have processed.

A shard can take minutes. On an object store, where each update would be a request, only the
progress bar's clock advances between shards.
"""

import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from argalign_ray.progress import get_processed_count, run_periodically
from argalign_ray.storage.run import Run

_INTERVAL_SECONDS = 2
_FILE_PREFIX = "texts-"


def _run_best_effort(run: Run, function: Callable[[Path], None]) -> None:
    """A file that is being written or removed only delays an update."""
    if run.location.is_local:
        with suppress(OSError, ValueError):
            function(Path(run.scratch_directory.path))


class TextCounter:
    """One worker's count."""

    def __init__(self, run: Run) -> None:
        self._run, self._initial_count = run, get_processed_count()
        self._file_name = _FILE_PREFIX + uuid.uuid4().hex

    def publish_count(self) -> AbstractContextManager[None]:
        """Write the count to the run's scratch directory periodically, during the block."""

        def write_count(directory: Path) -> None:
            directory.mkdir(parents=True, exist_ok=True)
            (directory / self._file_name).write_text(
                str(get_processed_count() - self._initial_count)
            )

        return run_periodically(_INTERVAL_SECONDS, lambda: _run_best_effort(self._run, write_count))


def show_text_count(run: Run, bar: Any) -> AbstractContextManager[None]:
    """Refresh `bar` periodically during the block, with the sum of the workers' counts."""

    def read_counts(directory: Path) -> None:
        if total := sum(int(file.read_text()) for file in directory.glob(f"{_FILE_PREFIX}*")):
            bar.set_postfix_str(f"{total:,} texts", refresh=False)

    def refresh_bar() -> None:
        _run_best_effort(run, read_counts)
        bar.refresh()

    return run_periodically(max(_INTERVAL_SECONDS, getattr(bar, "mininterval", 0)), refresh_bar)
