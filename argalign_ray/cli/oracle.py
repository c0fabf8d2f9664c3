from typing import Annotated

from typer import Option

from argalign_ray.cli import options

_MODEL_HELP = "A directory from `train`, a Hugging Face model, or copy."
_ALIGNER_HELP = "To compare with; repeatable. By default npmi, nppl, csim, overlap and rand."
_METRIC_HELP = "Ranks the subsets: rouge (default), rouge1, bertscore, entailment, MODULE:FUNCTION."
_SUBSETS_HELP = "Sample an abstract that has more; 2,500 by default."


@options.add_hardware_options()
def search_subsets(
    inputs: options.Inputs,
    model: Annotated[str, Option(metavar="DIR", help=_MODEL_HELP)],
    out: options.Out,
    resources: options.Resources,
    aligner: Annotated[list[str] | None, Option(metavar="NAME", help=_ALIGNER_HELP)] = None,
    metric: Annotated[str | None, Option(metavar="NAME", help=_METRIC_HELP)] = None,
    max_subsets: Annotated[int | None, Option(metavar="N", help=_SUBSETS_HELP)] = None,
    k: options.K = None,
    seed: options.Seed = None,
    split: options.Split = None,
    limit: options.Limit = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Generate from every subset of k sentences, and keep the best."""
    from argalign_ray.cli.output.scores import show_oracle
    from argalign_ray.config.settings import OracleSettings
    from argalign_ray.pipelines.oracle import run_oracle

    values = {"aligners": aligner, "metric": metric, "max_subsets": max_subsets}
    settings = options.load_settings(OracleSettings, config, overrides, k=k, seed=seed, **values)
    show_oracle(run_oracle(inputs, model, out, settings, resources, split, limit))
