"""The oracle's scores, and each aligner's percentage of them: the paper's Table 5."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from argalign_ray.evaluation.scores import ScoreRows, SystemScores
from argalign_ray.evaluation.stored_metrics import read_metric_scores, score_oracle_aligners
from argalign_ray.metrics.base import Metric
from argalign_ray.metrics.rouge import ROUGE_COLUMNS, ROUGE_OBJECTIVES, get_ranking_score
from argalign_ray.storage.run import Run

StoredSystem = tuple[SystemScores, Mapping[Metric, ScoreRows]]
"""A system's ROUGE, and its stored scores of other metrics."""


@dataclass(frozen=True)
class OracleBound:
    metric: str
    """The name of what the oracle maximized."""
    subset_count: int
    sampled_count: int
    """The number of abstracts whose subsets were sampled. If positive, this is a lower bound."""
    oracle: SystemScores
    """ROUGE, followed by `metric` if that is another one."""
    aligners: dict[str, SystemScores]

    @classmethod
    def from_run(cls, run: Run, extra: Mapping[str, StoredSystem] | None = None) -> OracleBound:
        """Score an oracle run. `extra` has its generator's scores with further aligners."""
        objective, stored = run.fingerprint["metric"], read_metric_scores(run)
        oracle = SystemScores.from_records(chain(run.records(), run.skips()))
        oracle = oracle.add_stored_metrics(list(stored), stored)
        systems = {
            name: (scores, read_metric_scores(run, name))
            for name, scores in score_oracle_aligners(run).items()
        }
        aligners = {
            name: scores.add_stored_metrics(list(stored), rows)
            for name, (scores, rows) in (systems | dict(extra or {})).items()
        }

        def get_rank(row: Sequence[float]) -> tuple[float, ...]:
            rouge, others = row[: len(ROUGE_COLUMNS)], row[len(ROUGE_COLUMNS) :]
            if objective in ROUGE_OBJECTIVES:
                return (get_ranking_score(rouge, objective),)
            signed = (
                metric.sign * value for metric, value in zip(stored, others[:1], strict=False)
            )
            return *signed, get_ranking_score(rouge, "mean")

        subset_count = sampled_count = 0
        for record in run.records():
            subset_count += record.subsets or 0
            if record.sampled and record.id in oracle.rows:
                sampled_count += 1
                # The sample can miss an aligner's subset, whose score is a candidate too.
                rows = (scores.rows.get(record.id) for scores in (oracle, *aligners.values()))
                oracle.rows[record.id] = max(filter(None, rows), key=get_rank)
        return cls(objective, subset_count, sampled_count, oracle, aligners)
