"""A system's scores for each abstract, and paired comparisons between systems."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, batched, chain, pairwise, starmap

import numpy as np

from argalign_ray.corpus.text.notices import contains_notice
from argalign_ray.errors import Unusable
from argalign_ray.metrics import statistics
from argalign_ray.metrics.base import Metric, get_skip_reason
from argalign_ray.metrics.registry import DEFAULT_METRIC
from argalign_ray.metrics.statistics import Array, Estimate
from argalign_ray.progress import iterate_with_progress
from argalign_ray.records import Abstract, Record, Skip

TRAINED_ON = "trained on"
_BATCH_SIZE, _MODEL_BATCH_SIZE = 256, 16
ScoreRows = dict[str, Sequence[float]]
"""Scores by abstract id."""


@dataclass
class SystemScores:
    rows: ScoreRows = field(default_factory=dict)
    """One value per column of `metrics`; NaN where a stored metric has no score."""
    metrics: Sequence[Metric] = (DEFAULT_METRIC,)
    notice_ids: set[str] = field(default_factory=set)
    """The abstracts whose conclusion contains a publisher's notice."""
    not_scored: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    conclusion_hashes: dict[str, int] = field(default_factory=dict)
    """Compared before pairing, because unrelated files can share an id such as a row number."""

    @classmethod
    def from_records(
        cls,
        records: Iterable[Record],
        metrics: Sequence[Metric] = (DEFAULT_METRIC,),
        allow_trained: bool = False,
        aligner: str | None = None,
    ) -> SystemScores:
        """Score each prediction. An abstract that one metric cannot score is skipped for all.

        `aligner` is as for `Metric.score_predictions`.
        """
        scores = cls(metrics=metrics)
        abstracts = scores._filter_records(records, allow_trained)
        slow_names = [metric.name for metric in metrics if metric.uses_model]
        if slow_names:
            abstracts = iterate_with_progress(abstracts, ", ".join(slow_names))
        for batch in batched(abstracts, _MODEL_BATCH_SIZE if slow_names else _BATCH_SIZE):
            metric_rows = (metric.score_predictions(batch, aligner) for metric in metrics)
            for abstract, *rows in zip(batch, *metric_rows, strict=True):
                if error := next((row for row in rows if isinstance(row, Unusable)), None):
                    scores.not_scored[error.reason] += 1
                else:
                    scores._add_metadata(abstract)
                    scores.rows[abstract.id] = list(chain(*rows))
        return scores

    def _filter_records(self, records: Iterable[Record], allow_trained: bool) -> Iterator[Abstract]:
        """Yield the abstracts to score, and count the other records by reason."""
        for record in records:
            if isinstance(record, Skip):
                self.not_scored[record.reason] += 1
            elif record.trained_on and not allow_trained:
                self.not_scored[TRAINED_ON] += 1
            elif reason := get_skip_reason(self.metrics, record):
                self.not_scored[reason] += 1
            else:
                yield record

    def _add_metadata(self, record: Abstract) -> None:
        words = re.findall("[a-z0-9]+", record.conclusion_text.lower())
        self.conclusion_hashes[record.id] = hash(tuple(words))
        notes = {
            "sampled, so a lower bound": record.sampled,
            **{f"{part} cut": True for part in record.cut},
            TRAINED_ON: record.trained_on,
            "against an inferred conclusion": record.inferred,
            "empty": not record.prediction,
        }
        self.notes.update(note for note, applies in notes.items() if applies)
        if any(map(contains_notice, record.conclusion)):
            self.notice_ids.add(record.id)

    def add_metric(self, metric: Metric, rows: ScoreRows | None) -> SystemScores:
        """Return a copy with the columns of `metric` appended; NaN if `rows` is None.

        An abstract that `rows` lacks is counted as not scored.
        """
        if rows is None:
            rows = dict.fromkeys(self.rows, [math.nan] * len(metric.columns))
        joined: ScoreRows = {
            key: [*row, *rows[key]] for key, row in self.rows.items() if key in rows
        }
        missing = Counter({f"no {metric.name} score": len(self.rows) - len(joined)})
        metrics = *self.metrics, metric
        return replace(self, rows=joined, metrics=metrics, not_scored=self.not_scored + missing)

    def add_stored_metrics(
        self, metrics: Sequence[Metric], stored: Mapping[Metric, ScoreRows]
    ) -> SystemScores:
        """Apply `add_metric` to each of `metrics`, with its rows in `stored`."""
        scores = self
        for metric in metrics:
            scores = scores.add_metric(metric, stored.get(metric))
        return scores

    def to_array(self, ids: Collection[str] | None = None) -> Array:
        """Return the rows of `ids`; by default all, sorted so that input order has no effect."""
        rows = [self.rows[key] for key in (sorted(self.rows) if ids is None else ids)]
        column_count = sum(len(metric.columns) for metric in self.metrics)
        return np.array(rows, dtype=np.float64).reshape(-1, column_count)

    def exclude_notices(self) -> SystemScores:
        """Return a copy without the abstracts in `notice_ids`."""
        rows = {key: row for key, row in self.rows.items() if key not in self.notice_ids}
        return replace(self, rows=rows, notice_ids=set())

    @property
    def remarks(self) -> str:
        return format_remarks(self.not_scored, self.notes)


def average_seeds(seeds: Sequence[SystemScores]) -> SystemScores:
    """Return the mean over `seeds` of each abstract that all of them scored."""
    ids = list_shared_ids(*seeds)
    means = np.mean([seed.to_array(ids) for seed in seeds], axis=0)
    rows = dict(zip(ids, means.tolist(), strict=True))
    average = replace(seeds[0], rows=rows, notice_ids=seeds[0].notice_ids & set(ids))
    for seed in seeds:
        # Not `|=`, which would modify the first seed's counters.
        average.not_scored = average.not_scored | seed.not_scored
        average.notes = average.notes | seed.notes
    return average


def format_remarks(not_scored: Mapping[str, int], notes: Mapping[str, int]) -> str:
    """Return the counts of skipped and annotated predictions as one line."""
    skipped = (f"{count:,} not scored ({reason})" for reason, count in not_scored.items())
    return ", ".join([*skipped, *(f"{count:,} {note}" for note, count in notes.items())])


def format_signature(metrics: Sequence[Metric] = (DEFAULT_METRIC,)) -> str:
    """Return a line that identifies the metrics, the intervals and the tests."""
    signatures = "; ".join(metric.signature for metric in metrics)
    return f"{signatures}|{statistics.INTERVAL_SIGNATURE}|{statistics.TEST_SIGNATURE}"


def list_shared_ids(*systems: SystemScores) -> list[str]:
    """Return the sorted ids that every system scored against the same conclusion."""
    keys = ({(key, scores.conclusion_hashes.get(key)) for key in scores.rows} for scores in systems)
    return sorted(key for key, _ in set.intersection(*keys))


def estimate_system_means[Key](systems: Mapping[Key, SystemScores]) -> dict[Key, list[Estimate]]:
    """Estimate each column's mean, for the systems that have scores."""
    arrays = {key: scores.to_array() for key, scores in systems.items() if scores.rows}
    return _estimate_groups(_split_by_metric(arrays, systems))


@dataclass(frozen=True)
class Comparison[Key]:
    """The paired differences `system` - `baseline`; NaN in a column that either one lacks."""

    system: Key
    baseline: Key
    abstract_count: int
    """The number of shared abstracts. If it is 0, both lists are empty."""
    differences: list[Estimate]
    p_values: list[float]
    """Holm-corrected over all pairs in the comparison and all columns of the same metric."""

    def swap_systems(self) -> Comparison[Key]:
        differences = [
            Estimate(-value, high and -high, low and -low) for value, low, high in self.differences
        ]
        return replace(self, system=self.baseline, baseline=self.system, differences=differences)

    def is_significant(self, column_index: int) -> bool:
        return bool(self.p_values) and self.p_values[column_index] < statistics.SIGNIFICANCE_LEVEL


def compare_systems[Key](
    systems: Mapping[Key, SystemScores], pairs: Iterable[tuple[Key, Key]]
) -> list[Comparison[Key]]:
    """Run paired tests on `pairs` of systems that have the same metrics."""
    differences = {}
    for system, baseline in pairs:
        ids = list_shared_ids(left := systems[system], right := systems[baseline])
        differences[system, baseline] = left.to_array(ids) - right.to_array(ids)
    tested = {pair: sample for pair, sample in differences.items() if len(sample)}
    groups = _split_by_metric(tested, systems)
    estimates = _estimate_groups(groups)
    p_values: dict[tuple[Key, Key], list[float]] = {pair: [] for pair in differences}
    for samples in groups:
        uncorrected = np.array([*map(statistics.compute_paired_p_values, samples.values())])
        has_nan = [np.isnan(sample).any(axis=0) for sample in samples.values()]
        corrected = statistics.apply_holm_correction(np.where(has_nan, np.nan, uncorrected))
        for pair, row in zip(samples, corrected, strict=True):
            p_values[pair] += row.tolist()
    return [
        Comparison(*pair, len(sample), estimates.get(pair, []), p_values[pair])
        for pair, sample in differences.items()
    ]


def _split_by_metric[Key, System](
    samples: Mapping[Key, Array], systems: Mapping[System, SystemScores]
) -> list[dict[Key, Array]]:
    """Separate the metrics, so that adding one changes no interval or p-value of another."""
    metrics = next(iter(systems.values()), SystemScores()).metrics
    offsets = accumulate((len(metric.columns) for metric in metrics), initial=0)
    slices = starmap(slice, pairwise(offsets))
    return [{key: sample[:, columns] for key, sample in samples.items()} for columns in slices]


def _estimate_groups[Key](groups: Sequence[Mapping[Key, Array]]) -> dict[Key, list[Estimate]]:
    estimates = (statistics.estimate_means(list(samples.values())) for samples in groups)
    return {key: list(chain(*rows)) for key, *rows in zip(groups[0], *estimates, strict=True)}
