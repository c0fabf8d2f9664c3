"""Training, running and comparing generators of conclusions."""

from collections.abc import Sequence
from typing import Any

from argalign_ray.api.inputs import Inputs
from argalign_ray.config.loading import build_settings
from argalign_ray.config.presets import build_grid_settings, build_train_settings
from argalign_ray.config.settings import (
    GenerateSettings,
    OracleSettings,
    ResourceSettings,
    split_resource_options,
)
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.corpus.sources.in_memory import normalize_inputs
from argalign_ray.experiments.dispatch import run_grid
from argalign_ray.metrics.registry import resolve_metrics
from argalign_ray.pipelines import evaluate as evaluation
from argalign_ray.pipelines.evaluate import Evaluation
from argalign_ray.pipelines.generate import run_generation
from argalign_ray.pipelines.oracle import run_oracle
from argalign_ray.pipelines.train import TrainRequest, run_training_pipeline
from argalign_ray.storage.run import Run


def train(
    inputs: Inputs,
    out: Address,
    *,
    preset: str | None = None,
    validation: Inputs = (),
    split: str | None = None,
    limit: int | None = None,
    **options: Any,
) -> Run:
    """Fine-tune a generator of conclusions, as `argalign train` does.

    Args:
        inputs: Any supported input.
        out: The model directory. The same call resumes it.
        preset: A preset's name or a YAML file. Without one, `model` is required.
        validation: The abstracts that choose the checkpoint; by default a part of `inputs`.
        split: The split to train on. By default, test abstracts are excluded.
        limit: The maximum number of abstracts.
        options: The command's settings and hardware options.

    Returns:
        The model directory.

    Raises:
        UserError: An option is invalid, training diverges, or `out` holds a different run.
    """
    resources, values = split_resource_options("train", options)
    settings, sources = build_train_settings(preset, values), normalize_inputs(inputs)
    request = TrainRequest(sources, settings, resources, normalize_inputs(validation), split, limit)
    return run_training_pipeline(request, out)


def generate(
    inputs: Inputs,
    out: Address,
    *,
    model: Address | Run,
    split: str | None = None,
    limit: int | None = None,
    update: bool = False,
    **options: Any,
) -> Run:
    """Generate each conclusion from one aligner's selection, as `argalign generate` does.

    Args:
        inputs: Any supported input.
        out: The run directory. The same call resumes it.
        model: A directory from `train`, a Hugging Face model, `openai:NAME` or `copy`.
        split: "test" by default. Abstracts without a split are always used.
        limit: The maximum number of abstracts.
        update: Whether `out` may hold a run of other input. Only new and changed records are
            then computed, and the result's `update_counts` has their numbers.
        options: The command's settings, such as `aligner`, and hardware options.

    Returns:
        The finished run.

    Raises:
        UserError: An option is invalid, nothing is usable, or `out` holds a different run.
    """
    resources, values = split_resource_options("generate", options)
    settings = build_settings(GenerateSettings, values)
    sources = normalize_inputs(inputs)
    return run_generation(sources, model, out, settings, resources, split, limit, update)


def evaluate(
    systems: Inputs,
    *,
    references: Inputs = (),
    allow_trained: bool = False,
    metrics: Any = (),
    device: str = "auto",
) -> list[Evaluation]:
    """Score predictions against the true conclusions, as `argalign evaluate` does.

    Args:
        systems: Runs with predictions, or files or tables of `id` and `prediction`.
        references: The abstracts for the predictions in a file or table.
        allow_trained: Whether to score abstracts that the model was trained on.
        metrics: Beside ROUGE: "bertscore", "entailment", or functions from a prediction and its
            `Abstract` to a number.
        device: For a metric's model: "auto", "cpu" or "cuda".

    Returns:
        One result for each system.

    Raises:
        UserError: A system has nothing to score, or was trained on its abstracts.
    """
    inputs = normalize_inputs(systems), normalize_inputs(references)
    resolved = resolve_metrics(metrics, build_settings(ResourceSettings, {"device": device}))
    return evaluation.evaluate_systems(*inputs, allow_trained, resolved)


def oracle(
    inputs: Inputs,
    out: Address,
    *,
    model: Address | Run,
    split: str | None = None,
    limit: int | None = None,
    **options: Any,
) -> Run:
    """Find each abstract's best subset of k sentences, as `argalign oracle` does.

    Args:
        inputs: Any supported input.
        out: The run directory. The same call resumes it.
        model: A directory from `train`, a Hugging Face model or `copy`.
        split: "test" by default. Abstracts without a split are always used.
        limit: The maximum number of abstracts.
        options: The command's settings, such as `aligners`, and hardware options.

    Returns:
        The finished run.

    Raises:
        UserError: An option is invalid, nothing is usable, or `out` holds a different run.
    """
    resources, values = split_resource_options("oracle", options)
    settings = build_settings(OracleSettings, values)
    return run_oracle(normalize_inputs(inputs), model, out, settings, resources, split, limit)


def grid(
    inputs: Inputs | None,
    out: Address,
    *,
    preset: str | None = None,
    limit: int | None = None,
    **options: Any,
) -> Run:
    """Run generators × aligners × seeds and write the report, as `argalign grid` does.

    Args:
        inputs: Any supported input; None for the preset's.
        out: The grid's directory. Only the missing tasks run.
        preset: A preset's name or a YAML file. Without one, `generators` is required.
        limit: The maximum number of abstracts in each split.
        options: The command's settings, such as `aligners` and `metrics`, and hardware options.

    Returns:
        The grid. Tasks that failed are listed in `manifest["failures"]`.

    Raises:
        UserError: An option is invalid, or `out` holds a different grid.
    """
    resources, values = split_resource_options("grid", options)
    sources = [] if inputs is None else normalize_inputs(inputs)
    run = run_grid(sources, out, build_grid_settings(preset, values), resources, limit)
    write_report(run)
    return run


def write_report(
    folders: Address | Sequence[Address], out: Address | None = None, *, examples: int = 2000
) -> str:
    """Write one HTML page, and its tables and figures, as `argalign report` does.

    Args:
        folders: A grid's directory, a run of `verify`, or other runs to compare.
        out: The output directory; report/ in the first of `folders` by default.
        examples: The maximum number of abstracts in the page. That of `verify` has all.

    Returns:
        The path of the page.

    Raises:
        UserError: A directory is not a run, or holds nothing to report.
    """
    from argalign_ray.reporting import page

    return str(page.write_report(normalize_inputs(folders), out, examples).page)
