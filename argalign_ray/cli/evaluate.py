import json
from typing import Annotated

from typer import Argument, Option

from argalign_ray.cli import options

_SYSTEMS = Argument(metavar="DIR...", help="Runs with predictions, or files of id and prediction.")
_REFERENCES = Option(metavar="INPUT", help="The abstracts behind a predictions file.")
_ALLOW_TRAINED = Option("--allow-trained", help="Also score abstracts that the model trained on.")


@options.add_hardware_options("device")
def evaluate_predictions(
    systems: Annotated[list[str], _SYSTEMS],
    resources: options.Resources,
    references: Annotated[list[str] | None, _REFERENCES] = None,
    allow_trained: Annotated[bool, _ALLOW_TRAINED] = False,
    metric: options.Metrics = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON list, not a table.")] = False,
) -> None:
    """Score generated conclusions with ROUGE and other metrics, with intervals and paired tests."""
    from argalign_ray.cli.output.scores import show_evaluations
    from argalign_ray.metrics.registry import resolve_metrics
    from argalign_ray.pipelines import evaluate as pipeline

    metrics = resolve_metrics(metric or (), resources)
    results = pipeline.evaluate_systems(systems, references or (), allow_trained, metrics)
    if as_json:
        print(json.dumps([result.to_dict() for result in results], indent=2))
    else:
        show_evaluations(results, metrics)
