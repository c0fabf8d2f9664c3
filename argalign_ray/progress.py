"""Progress bars on standard error, and training metrics for Ray Tune and Ray Train."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

metrics_listener: ContextVar[Callable[[dict[str, float]], object] | None] = ContextVar(
    "metrics_listener", default=None
)


_processed_count = 0


def add_processed_texts(count: int) -> None:
    """Count the texts of a batch that a model has finished."""
    global _processed_count
    _processed_count += count


def get_processed_count() -> int:
    """Return the number of texts that models have processed in this process."""
    return _processed_count


def set_metrics_listener(listener: Callable[[dict[str, float]], object]) -> None:
    """For closures that are sent to workers, which cannot pickle the variable itself."""
    metrics_listener.set(listener)


def report_metrics(metrics: dict[str, float]) -> None:
    """Pass `metrics` to the Ray Tune trial or Ray Train worker that runs this thread, if any.

    Raises:
        SystemExit: A Tune scheduler has stopped the trial.
    """
    if listener := metrics_listener.get():
        listener(metrics)


def create_progress_bar(
    label: str, total: int | None, unit: str, initial: int = 0, **options: Any
) -> Any:
    """Return a tqdm bar that is visible if the package logs at INFO, as the commands do."""
    from tqdm import tqdm

    return tqdm(
        desc=label,
        total=total,
        initial=initial,
        unit="B" if unit == "bytes" else f" {unit}",
        unit_scale=unit == "bytes",
        smoothing=0,
        dynamic_ncols=True,
        mininterval=0.2 if sys.stderr.isatty() else 5,
        disable=not logging.getLogger("argalign_ray").isEnabledFor(logging.INFO),
        **options,
    )


def iterate_with_progress[T](items: Iterable[T], label: str, unit: str = "records") -> Iterator[T]:
    """Yield `items`, with a progress bar that appears after two seconds."""
    total = len(items) if isinstance(items, Sized) else None
    with create_progress_bar(label, total, unit, delay=2) as bar:
        for item in items:
            yield item
            bar.update()


@contextmanager
def run_periodically(interval_seconds: float, function: Callable[[], object]) -> Iterator[None]:
    """Call `function` on a background thread at each interval, until the block ends."""
    stop_event = threading.Event()

    def run_loop() -> None:
        while not stop_event.wait(interval_seconds):
            function()

    (thread := threading.Thread(target=run_loop, daemon=True)).start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


class TqdmLoggingHandler(logging.Handler):
    """Writes log records above the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), file=sys.stderr)
