import json
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from argalign_ray.cli import options

_MODEL = Option(
    metavar="NAME", help="A chat model, retrieval:INPUT, or a directory from `irac train`."
)
_EXAMPLES = Option(
    metavar="INPUT", help="Reasonings to prompt a chat model with; sample: by default."
)
_CANDIDATES = Option("--candidates", "-n", metavar="N", help="Outputs with distinct knowledge.")
_METHOD = Option(metavar="NAME", help="plain, consensus or neighbours.")


@options.add_hardware_options("device")
def explain_pair(
    claim: Annotated[str, Argument(help='Such as "We should ban whaling".')],
    premise: Annotated[str, Argument(help="A statement in support of the claim.")],
    resources: options.Resources,
    model: Annotated[str | None, _MODEL] = None,
    examples: Annotated[str | None, _EXAMPLES] = None,
    candidates: Annotated[int, _CANDIDATES] = 1,
    method: Annotated[str, _METHOD] = "plain",
    as_json: options.Json = False,
    overrides: options.Overrides = None,
) -> None:
    """Write the causal chain from a claim to its premise."""
    from argalign_ray.cli.output.explanations import show_explanations
    from argalign_ray.config.settings import ExplainSettings
    from argalign_ray.pipelines.irac import explain as pipeline

    settings = options.load_settings(ExplainSettings, None, overrides, examples=examples)
    pair = pipeline.validate_pair(claim, premise)
    explanations = pipeline.explain_pair(pair, model, method, candidates, settings, resources)
    if as_json:
        print(json.dumps([asdict(explanation) for explanation in explanations], indent=2))
    else:
        show_explanations(explanations)
