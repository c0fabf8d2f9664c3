"""The data of a report, read from a grid or from single runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.errors import UserError
from argalign_ray.evaluation.oracle_bound import OracleBound, StoredSystem
from argalign_ray.evaluation.scores import ScoreRows, SystemScores, average_seeds
from argalign_ray.evaluation.stored_metrics import read_metric_scores
from argalign_ray.experiments.grid.plan import Cell, GridPlan
from argalign_ray.metrics.base import Metric
from argalign_ray.metrics.registry import DEFAULT_METRIC
from argalign_ray.pipelines.agreement import Agreement, read_agreement
from argalign_ray.records import Abstract
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import Run, find_finished_run, is_run

System = tuple[str, str]
"""A generator name and an aligner name."""


@dataclass
class SystemRuns:
    """The runs of one system, one per seed."""

    planned_count: int = 0
    seeds: list[SystemScores] = field(default_factory=list)
    """The default metric's scores for each finished run."""
    stored_scores: list[Mapping[Metric, ScoreRows]] = field(default_factory=list)
    """The other metrics' scores, in the order of `seeds`."""
    predictions: dict[str, str] = field(default_factory=dict)
    """By abstract id, from the first seed."""
    k: int = 0
    """The size of the largest selection."""


@dataclass(frozen=True)
class TrainingLog:
    """The training log of one model."""

    generator: str
    name: str
    log: list[dict[str, float]]
    validation_loss: float
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    """The values of the searched settings."""
    used: bool = True


@dataclass
class ReportData:
    name: str
    systems: dict[System, SystemRuns] = field(default_factory=lambda: defaultdict(SystemRuns))
    models: dict[str, str] = field(default_factory=dict)
    """Each generator's pretrained model, if known."""
    abstracts: dict[str, Abstract] = field(default_factory=dict)
    """By id, with every aligner's scores and selections."""
    trainings: list[TrainingLog] = field(default_factory=list)
    oracles: dict[str, OracleBound | None] = field(default_factory=dict)
    oracle_records: dict[str, dict[str, Abstract]] = field(default_factory=dict)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    """The reasons for which a grid's input was skipped."""
    runs: list[Run] = field(default_factory=list)
    """The grid, and each finished run that the report covers."""
    missing: dict[str, str] = field(default_factory=dict)
    """The reason for each unfinished or failed run, by path."""
    settings: dict[str, Any] = field(default_factory=dict)
    agreement: Agreement | None = None

    @classmethod
    def from_directories(cls, directories: Sequence[Address]) -> ReportData:
        """Read one grid, or any number of other runs and directories of runs."""
        locations = [Location.parse(directory) for directory in directories]
        runs = [run for location in locations for run in _open_runs(location)]
        data = cls(locations[0].name)
        if len(runs) == 1 and runs[0].kind == "grid":
            data._add_grid(runs[0])
        elif grids := [run.location for run in runs if run.kind.endswith("grid")]:
            raise UserError(f"a grid needs a separate report; run: argalign report {grids[0]}")
        else:
            for run in runs:
                data._add_run(run)
        return data

    @property
    def aligners(self) -> list[str]:
        selected = (name for abstract in self.abstracts.values() for name in abstract.selected)
        return list(dict.fromkeys(chain((aligner for _, aligner in self.systems), selected)))

    @property
    def selection_sizes(self) -> dict[System, int]:
        """Each system's `k`, or an empty dictionary if all are equal."""
        sizes = {key: runs.k for key, runs in self.systems.items() if runs.k and key[1] != "full"}
        return sizes if len(set(sizes.values())) > 1 else {}

    @property
    def metrics(self) -> list[Metric]:
        """The default metric, then each stored one.

        If runs define one name differently, the first definition is used, and the other runs
        count as not having that metric.
        """
        by_name: dict[str, Metric] = {DEFAULT_METRIC.name: DEFAULT_METRIC}
        for runs in self.systems.values():
            for metric in chain(*runs.stored_scores):
                by_name.setdefault(metric.name, metric)
        return list(by_name.values())

    def compute_system_scores(self) -> dict[System, SystemScores]:
        """Return all `metrics`, averaged over seeds, for each system that has scores."""
        stored_metrics, averages = self.metrics[1:], {}
        for system, runs in self.systems.items():
            pairs = zip(runs.seeds, runs.stored_scores, strict=True)
            seeds = [scores.add_stored_metrics(stored_metrics, stored) for scores, stored in pairs]
            if seeds and (average := average_seeds(seeds)).rows:
                averages[system] = average
        return averages

    def _add_grid(self, grid: Run) -> None:
        manifest = grid.manifest
        if "work" not in manifest:
            raise UserError(f"{grid.location} has no results yet; repeat its `grid` command first")
        plan = GridPlan.from_manifest(manifest["work"])
        self.settings, self.counts = manifest["settings"], manifest["counts"]
        self.skipped = Counter(skip.reason for skip in grid.skips())
        self.runs.append(grid)
        self.models = {name: entry["model"] for name, entry in manifest["definitions"].items()}

        def open_task_run(path: str) -> Run | None:
            run = find_finished_run(grid.location / path)
            if not run or path in manifest["failures"]:
                self.missing[path] = manifest["failures"].get(path, "not finished")
            self.runs += [run] if run else []
            return run

        for alignment in plan.alignments:
            if (run := open_task_run(alignment.path)) and alignment.part == "test":
                self._add_abstracts(run, set(alignment.aligners) & set(self.settings["aligners"]))
        used_paths = {cell.model for cell in (*plan.cells, *plan.oracles)}
        for task in plan.models:
            if run := open_task_run(task.path):
                self._add_training(run, task.generator, task.choice, task.path in used_paths)
        cell_scores: dict[Cell, StoredSystem] = {}
        for cell in plan.cells:
            self.systems[cell.generator, cell.aligner].planned_count += 1
            if run := open_task_run(cell.path):
                cell_scores[cell] = self._add_predictions(run, (cell.generator, cell.aligner))
        for oracle in plan.oracles:
            self.oracles[oracle.generator] = None
            if run := open_task_run(oracle.path):
                cells = (cell for cell in cell_scores if self._is_upper_bound(oracle, cell))
                bounded = {cell.aligner: cell_scores[cell] for cell in cells}
                self._add_oracle(run, oracle.generator, bounded)

    def _is_upper_bound(self, oracle: Cell, cell: Cell) -> bool:
        """Return whether the oracle's search covers the cell's model and selections."""
        aligner, k = cell.aligner, self.settings["k"]
        abstracts = (item for item in self.abstracts.values() if aligner in item.selected)
        return (
            (cell.generator, cell.model) == (oracle.generator, oracle.model)
            and cell.seed in (None, oracle.seed)
            and aligner not in ("first", "full")
            # A selection that was read from the input can have any size.
            and all(len(item.selected[aligner]) == min(k, len(item.premise)) for item in abstracts)
        )

    def _add_run(self, run: Run) -> None:
        name = run.location.name
        self.runs += [run] * run.is_finished
        if not run.is_finished:
            self.missing[name] = "not finished"
        elif run.kind == "train":
            self._add_training(run, name, {}, used=True)
            self.models[name] = run.manifest["base"]
        elif run.kind == "corpus":
            self.counts = run.manifest["counts"]
        elif run.kind in ("generate", "oracle"):
            generator, aligner = get_generator_name(run), run.fingerprint.get("aligner")
            if (generator, aligner) in self.systems or (not aligner and generator in self.oracles):
                generator += f" ({name})"
            self.models.setdefault(generator, run.manifest["model"])
            if aligner:
                self.systems[generator, aligner].planned_count = 1
                self._add_predictions(run, (generator, aligner))
            else:
                self._add_oracle(run, generator, {})
            self._add_abstracts(run)
        else:
            if self.agreement and read_agreement(run):
                raise UserError("a report covers one run of `agreement`; name only one of them")
            self.agreement = self.agreement or read_agreement(run)
            self._add_abstracts(run)

    def _add_abstracts(self, run: Run, aligners: set[str] | None = None) -> None:
        """Keep each aligner's first selection, which matches the first seed's predictions."""
        for record in run.records():
            merged = self.abstracts.setdefault(record.id, replace(record, scores={}, selected={}))
            for name, indices in record.selected.items():
                if name != run.kind and (aligners is None or name in aligners):
                    first_indices = merged.selected.setdefault(name, indices)
                    if first_indices == indices and name in record.scores:
                        merged.scores.setdefault(name, record.scores[name])

    def _add_training(self, run: Run, generator: str, choice: dict[str, Any], used: bool) -> None:
        log = (run.location / "history.json").read_json()["log"]
        loss = run.manifest["training"]["validation_loss"]
        self.trainings.append(TrainingLog(generator, run.location.name, log, loss, choice, used))

    def _add_predictions(self, run: Run, system: System) -> StoredSystem:
        runs, records = self.systems[system], list(run.records())
        runs.seeds.append(SystemScores.from_records([*records, *run.skips()]))
        runs.stored_scores.append(read_metric_scores(run))
        runs.predictions = runs.predictions or {item.id: item.prediction or "" for item in records}
        runs.k = max((len(record.selected[system[1]]) for record in records), default=0)
        return runs.seeds[-1], runs.stored_scores[-1]

    def _add_oracle(self, run: Run, generator: str, aligners: dict[str, StoredSystem]) -> None:
        self.oracles[generator] = OracleBound.from_run(run, aligners)
        self.oracle_records[generator] = {record.id: record for record in run.records()}


def get_generator_name(run: Run) -> str:
    """Return the last path component of the run's model."""
    return str(run.manifest["model"]).rstrip("/").rpartition("/")[2]


def _open_runs(location: Location) -> Iterator[Run]:
    if not location.exists():
        raise UserError(f"no such file or directory: {location}")
    names = [] if is_run(location) or not location.is_dir() else location.list_names()
    children = [location / name for name in names if is_run(location / name)]
    return map(Run.open, children or [location])
