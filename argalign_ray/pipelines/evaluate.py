"""Scores predictions against the reference conclusions."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, combinations
from typing import Any, NamedTuple

from argalign_ray.corpus.readers.predictions import read_predictions
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.errors import Unusable, UserError
from argalign_ray.evaluation import scores as scoring
from argalign_ray.evaluation.scores import TRAINED_ON, SystemScores
from argalign_ray.evaluation.stored_metrics import get_run_aligner, read_metric_scores
from argalign_ray.metrics.base import Metric, list_columns
from argalign_ray.metrics.registry import DEFAULT_METRIC
from argalign_ray.metrics.statistics import Estimate
from argalign_ray.pipelines.dataset import read_records
from argalign_ray.records import Abstract, Record, Skip
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import Run, find_finished_run


@dataclass(frozen=True)
class Evaluation:
    """Mean scores over `abstracts` predictions. docs/generating.md describes each field."""

    name: str
    model: str | None
    aligner: str | None
    abstracts: int
    rouge1: float
    rouge2: float
    rougeL: float
    intervals: dict[str, list[float | None]]
    signature: str
    scored: str
    """A digest of the scored ids, equal for systems that scored the same abstracts."""
    not_scored: dict[str, int] = field(default_factory=dict)
    """Counts by reason."""
    notes: dict[str, int] = field(default_factory=dict)
    """Counts of scored predictions that were truncated, empty or trained on."""
    without_notices: dict[str, Any] | None = None
    comparisons: list[dict[str, Any]] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    """The mean of every metric column, including ROUGE's."""

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `evaluate --json` prints, with a key per metric column."""
        values = asdict(self)
        means = values.pop("metrics")
        return values | means


class _System(NamedTuple):
    name: str
    model: str | None
    aligner: str | None
    scores: SystemScores


def evaluate_systems(
    systems: Sequence[Address],
    references: Sequence[Address] = (),
    allow_trained: bool = False,
    metrics: Sequence[Metric] = (DEFAULT_METRIC,),
) -> list[Evaluation]:
    """Score each system, and compare all pairs of systems.

    Args:
        systems: Run directories with predictions, or prediction files. A grid is a system per cell.
        references: The abstracts to join with the prediction files by id.
        allow_trained: Also score the abstracts that a model trained on.
        metrics: The result of `resolve_metrics`.

    Raises:
        UserError: A system has nothing to score, or a metric returns an invalid value.
    """
    columns = [column.name for column in list_columns(metrics)]
    loaded = list(_read_systems(systems, references, allow_trained, metrics))
    all_scores = {index: system.scores for index, system in enumerate(loaded)}
    for name, _, _, scores in loaded:
        if not scores.rows:
            counts = (f"{reason} ({count:,})" for reason, count in scores.not_scored.items())
            raise UserError(f"nothing to score in {name}: {', '.join(counts) or 'it is empty'}")

    def summarize_means(count: int, estimates: Sequence[Estimate]) -> dict[str, Any]:
        by_column = list(zip(columns, estimates, strict=False))
        means = {column: estimate.value for column, estimate in by_column}
        intervals = {column: [estimate.low, estimate.high] for column, estimate in by_column}
        return {"abstracts": count, **means, "intervals": intervals}

    filtered = {key: item.exclude_notices() for key, item in all_scores.items() if item.notice_ids}
    without_notices = {
        index: summarize_means(len(filtered[index].rows), estimates)
        for index, estimates in scoring.estimate_system_means(filtered).items()
    }
    comparisons: dict[int, list[dict[str, Any]]] = {index: [] for index in all_scores}
    for comparison in scoring.compare_systems(all_scores, combinations(all_scores, 2)):
        for pair in (comparison, comparison.swap_systems()):
            summary = summarize_means(pair.abstract_count, pair.differences)
            summary["p"] = dict(zip(columns, pair.p_values, strict=False))
            comparisons[pair.system].append({"against": loaded[pair.baseline].name, **summary})
    evaluations = []
    for index, estimates in scoring.estimate_system_means(all_scores).items():
        name, model, aligner, scores = loaded[index]
        summary = summarize_means(len(scores.rows), estimates)
        evaluation = Evaluation(
            name,
            model,
            aligner,
            **{key: summary[key] for key in ("abstracts", *DEFAULT_METRIC.columns, "intervals")},
            signature=scoring.format_signature(metrics),
            scored=hashlib.sha256(ascii(sorted(scores.rows)).encode()).hexdigest()[:12],
            not_scored=dict(scores.not_scored),
            notes=dict(scores.notes),
            without_notices=without_notices.get(index),
            comparisons=comparisons[index],
            metrics={column: summary[column] for column in columns},
        )
        evaluations.append(evaluation)
    return evaluations


def _read_systems(
    systems: Sequence[Address],
    references: Sequence[Address],
    allow_trained: bool,
    metrics: Sequence[Metric],
) -> Iterator[_System]:
    locations = [Location.parse(system) for system in systems]
    for location in locations:
        if not location.exists():
            raise UserError(f"no such file or directory: {location}")
    files = [location for location in locations if not location.is_dir()]
    if files and not references:
        raise UserError(f"{files[0]} is a file; name its abstracts with --references INPUT")
    if references and not files:
        raise UserError("run directories contain their references; remove --references")
    abstracts = [record for record in read_records(references) if isinstance(record, Abstract)]
    for location in locations:
        if location in files:
            scores = SystemScores.from_records(_join_predictions(location, abstracts), metrics)
            yield _System(str(location), None, None, scores)
            continue
        for run in _list_prediction_runs(Run.open(location)):
            scores = _score_run(run, metrics, allow_trained)
            yield _System(str(run.location), run.manifest["model"], get_run_aligner(run), scores)


def _score_run(run: Run, metrics: Sequence[Metric], allow_trained: bool) -> SystemScores:
    """Reuse the scores that a grid has stored for a metric with a model."""
    records: Iterator[Record] = chain(run.records(), run.skips())
    scores = SystemScores.from_records(records, metrics[:1], allow_trained)
    if count := scores.not_scored[TRAINED_ON]:
        raise UserError(
            f"the model of {run.location} trained on {count:,} of these {run.count():,}"
            " abstracts; generate from held-out input, or add --allow-trained"
        )
    stored = {} if TRAINED_ON in scores.notes else read_metric_scores(run)
    by_signature = {item.signature: rows for item, rows in stored.items() if item.uses_model}
    for metric in metrics[1:]:
        if (rows := by_signature.get(metric.signature)) is None:
            arguments = [metric], allow_trained, get_run_aligner(run)
            records = (item for item in run.records() if item.id in scores.rows)
            rows = SystemScores.from_records(records, *arguments).rows
        scores = scores.add_metric(metric, rows)
    return scores


def _list_prediction_runs(run: Run) -> list[Run]:
    if run.kind in ("generate", "oracle"):
        return [run]
    if run.kind != "grid":
        raise UserError(f"{run.location} holds no predictions; name the --out of `generate`")
    paths = [run.location / cell["path"] for cell in run.manifest.get("work", {}).get("cells", ())]
    cells = list(filter(None, map(find_finished_run, paths)))
    if not paths:
        raise UserError(f"{run.location} has no cells; see `argalign report`")
    if missing_count := len(paths) - len(cells):
        hint = "repeat its `grid` command, or see the finished cells with `argalign report`"
        raise UserError(f"{run.location} lacks {missing_count} of its {len(paths)} cells; {hint}")
    return cells


def _join_predictions(file: Location, references: Sequence[Abstract]) -> Iterator[Record]:
    by_key = {key: abstract for abstract in references for key in abstract.keys}
    by_key |= {abstract.id: abstract for abstract in references}
    source_by_id: dict[str, str] = {}
    for row in read_predictions(file):
        if isinstance(row, Skip):
            yield row
        elif not (abstract := by_key.get(row.id)):
            yield Skip(row.id, row.place, "id not in the references")
        elif previous := source_by_id.get(abstract.id):
            raise UserError(f"{previous} and {row.place} both predict {row.id}; keep only one")
        else:
            source_by_id[abstract.id] = row.place
            yield replace(abstract, prediction=row.text, cut=[], trained_on=False)
    for abstract in references:
        if abstract.id not in source_by_id:
            yield abstract.to_skip(Unusable("reference without a prediction"))
