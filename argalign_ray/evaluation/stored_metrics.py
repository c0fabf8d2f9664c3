"""Per-abstract scores stored in a run, so that a report needs no metric's function or model."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from argalign_ray.evaluation.scores import ScoreRows, SystemScores
from argalign_ray.metrics.base import Metric
from argalign_ray.metrics.registry import DEFAULT_METRIC
from argalign_ray.storage.run import Run

METRICS_FILE = "metrics.json"


def get_run_aligner(run: Run) -> str:
    """Return the name of the selection that the predictions of `run` were generated from."""
    return str(run.fingerprint.get("aligner", run.kind))


def list_missing_metrics(run: Run, metrics: Sequence[Metric]) -> list[Metric]:
    """Return those of `metrics` that `store_metric_scores` would compute."""
    stored = {metric.signature for metric in read_metric_scores(run) if metric.uses_model}
    return [
        metric for metric in metrics if metric.signature not in {*stored, DEFAULT_METRIC.signature}
    ]


def store_metric_scores(run: Run, metrics: Sequence[Metric]) -> None:
    """Store the scores of `metrics` in the finished `run`, other than `DEFAULT_METRIC`'s.

    A model's scores are expensive, so they are kept, even if `metrics` no longer has it. A
    function's scores are removed or recomputed, since the function may have changed.

    Raises:
        UserError: A user's function returned a value that is not a finite number.
    """
    missing, names = list_missing_metrics(run, metrics), [metric.name for metric in metrics]
    entries = {entry["name"]: entry for entry in _read_entries(run) if entry.get("uses_model")}

    def write_entries() -> None:
        ordered = [entries[name] for name in dict.fromkeys([*names, *entries]) if name in entries]
        file = run.location / METRICS_FILE
        file.write_json(ordered) if ordered else file.remove()

    write_entries()  # So that a failure does not leave the scores of an earlier function.
    for metric in missing:
        entries[metric.name] = _build_entry(run, metric)
        write_entries()


def _build_entry(run: Run, metric: Metric) -> dict[str, Any]:
    entry = {field.name: getattr(metric, field.name) for field in fields(Metric)}
    scores = SystemScores.from_records(run.records(), [metric], aligner=get_run_aligner(run))
    entry |= {"scores": scores.rows, "digest": _hash_predictions(run)}
    if aligners := score_oracle_aligners(run, [metric]):
        entry["aligner_scores"] = {name: item.rows for name, item in aligners.items()}
    return entry


def score_oracle_aligners(
    run: Run, metrics: Sequence[Metric] = (DEFAULT_METRIC,)
) -> dict[str, SystemScores]:
    """Score the predictions that an oracle run holds for each aligner. Other runs have none."""
    first, results = next(run.records(), None), {}
    for name in first.predictions if first else ():
        records = (replace(item, prediction=item.predictions[name]) for item in run.records())
        results[name] = SystemScores.from_records(records, metrics, aligner=name)
    return results


def _hash_predictions(run: Run) -> str:
    digest = hashlib.sha256()
    for item in run.records():
        values = item.id, item.premise, item.conclusion, item.selected, item.prediction
        digest.update(ascii(values).encode())
    return digest.hexdigest()[:20]


def _read_entries(run: Run) -> list[dict[str, Any]]:
    """Return the stored entries, without those that an update of the run has made stale."""
    if not (file := run.location / METRICS_FILE).exists():
        return []
    digest = _hash_predictions(run)
    return [entry for entry in file.read_json() if entry.get("digest", digest) == digest]


def read_metric_scores(run: Run, aligner: str | None = None) -> Mapping[Metric, ScoreRows]:
    """Return the scores stored in `run`, keyed by descriptions that cannot score.

    With `aligner`, return that aligner's scores in an oracle run.
    """
    stored = {}
    for entry in _read_entries(run):
        values = {field.name: entry[field.name] for field in fields(Metric) if field.name in entry}
        values |= {key: tuple(value) for key, value in values.items() if isinstance(value, list)}
        stored[Metric(**values)] = entry["aligner_scores"][aligner] if aligner else entry["scores"]
    return stored
