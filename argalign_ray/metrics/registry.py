"""The built-in metrics. A new metric is a subclass of `Metric` and an entry in `METRICS`."""

from dataclasses import fields
from typing import Any

from argalign_ray.config.functions import split_functions
from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import UserError
from argalign_ray.metrics.base import Metric
from argalign_ray.metrics.bertscore import BertScoreMetric
from argalign_ray.metrics.custom import FunctionMetric
from argalign_ray.metrics.entailment import EntailmentMetric
from argalign_ray.metrics.rouge import ROUGE, ROUGE_OBJECTIVES
from argalign_ray.records import Abstract

_BUILT_IN_METRICS = (
    ROUGE,
    BertScoreMetric.from_model("bertscore", "BERTScore", "roberta-large"),
    BertScoreMetric.from_model("bertscore-base", "BERTScore (base)", "roberta-base"),
    EntailmentMetric.from_name("entailment", "Entailment", judges_prediction=True),
    EntailmentMetric.from_name("sufficiency", "Sufficiency", judges_prediction=False),
)
METRICS: dict[str, Metric] = {metric.name: metric for metric in _BUILT_IN_METRICS}
_IMPLIED_NAMES = {"entailment": ["sufficiency"]}
DEFAULT_METRIC = ROUGE
"""Always computed, and first: its first column ranks the systems."""

# The JSON keys and table headers that appear beside a metric's columns.
_OUTPUT_KEYS = {
    *(field.name for field in fields(Abstract)),
    *("name", "model", "aligner", "abstracts", "intervals", "signature", "scored", "not_scored"),
    *("notes", "without_notices", "comparisons", "metrics", "against", "p"),
    *("Run", "Generator", "Aligner", "Abstracts", "Sentences", "Seeds", "System", "Against"),
}


def resolve_metrics(values: Any = (), resources: ResourceSettings | None = None) -> list[Metric]:
    """Return `DEFAULT_METRIC`, then each other requested metric once, in the order of `values`.

    Args:
        values: One value or a list. A value is a name in `METRICS`, a `Metric`, a function
            `(prediction, abstract) -> float`, or a `module:function` string.
        resources: The hardware for the metrics that use a model.

    Raises:
        UserError: A name is unknown, or a function cannot be imported or has a reserved name.
    """
    values = list(values) if isinstance(values, list | tuple) else [values]
    built_in = [DEFAULT_METRIC.name, *(v for v in values if isinstance(v, str) and v in METRICS)]
    built_in += [implied for name in built_in for implied in _IMPLIED_NAMES.get(name, ())]
    column_names = (METRICS[name].columns + METRICS[name].labels for name in built_in)
    names, functions = split_functions(
        values, "metric", _OUTPUT_KEYS.union(built_in, *column_names)
    )
    metrics: dict[str, Metric] = {DEFAULT_METRIC.name: DEFAULT_METRIC}
    for name in names:
        if isinstance(name, Metric):
            metrics.setdefault(name.name, name)
        elif not isinstance(name, str) or name not in (*METRICS, *functions):
            raise UserError(f"unknown metric {name}; use {', '.join(METRICS)} or MODULE:FUNCTION")
        elif name in functions:
            metrics[name] = FunctionMetric.from_function(name, functions[name])
        else:
            for key in (name, *_IMPLIED_NAMES.get(name, ())):
                metrics[key] = METRICS[key].resolve(resources or ResourceSettings())
    return list(metrics.values())


def resolve_objective(value: Any, resources: ResourceSettings) -> tuple[str, list[Metric]]:
    """Return the name of what an oracle maximizes, and its metrics other than ROUGE.

    Args:
        value: One of `ROUGE_OBJECTIVES`, or one value for `resolve_metrics`.
        resources: As for `resolve_metrics`.
    """
    if value in ROUGE_OBJECTIVES:
        return value, []
    if isinstance(value, str) and ":" not in value and value not in METRICS:
        choices = ", ".join((*ROUGE_OBJECTIVES, *METRICS))
        raise UserError(f"unknown metric {value}; use {choices} or MODULE:FUNCTION")
    _, *metrics = resolve_metrics([value], resources)
    if metrics and metrics[0].name in ROUGE_OBJECTIVES:
        raise UserError(
            f"another metric is called {metrics[0].name}; give this one another __name__"
        )
    return metrics[0].name if metrics else "mean", metrics
