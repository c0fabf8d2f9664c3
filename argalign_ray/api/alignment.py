"""Selecting premises, and the models and labels that go with it."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from argalign_ray.aligners.ensemble import AlignerEnsembleSpec
from argalign_ray.api.generation import write_report
from argalign_ray.api.inputs import Inputs, parse_argument
from argalign_ray.config.loading import build_settings
from argalign_ray.config.settings import (
    AlignSettings,
    ResourceSettings,
    RolesSettings,
    split_resource_options,
)
from argalign_ray.corpus.readers.rows import parse_sentences
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.corpus.sources.in_memory import normalize_inputs
from argalign_ray.corpus.text.stated import replace_conclusion
from argalign_ray.errors import UserError
from argalign_ray.pipelines import roles
from argalign_ray.pipelines.agreement import DEFAULT_ALIGNERS, Agreement, evaluate_agreement
from argalign_ray.pipelines.align import AlignRequest, run_alignment
from argalign_ray.records import (
    Abstract,
    Alignment,
    MissingHeadingSkip,
    Skip,
    require_abstract,
)
from argalign_ray.stages.align import AlignStage, validate_align_settings
from argalign_ray.stages.base import RAY_OPTIONS
from argalign_ray.storage.run import Run


def align(
    abstract: str | Mapping[str, Any] | Abstract | None = None,
    aligner: str | Callable[[Abstract], Any] = "npmi",
    k: int = 5,
    *,
    premise: Sequence[str] | None = None,
    conclusion: Sequence[str] | None = None,
    **options: Any,
) -> Alignment:
    """Align one abstract in this process. The model stays loaded for the next call.

    Args:
        abstract: Text, a row (a dictionary or a pandas Series) or an `Abstract`.
        aligner: A name, or a function from an `Abstract` to one score per premise sentence.
        k: The number of sentences to select.
        premise: Sentences, with `conclusion`, instead of `abstract`.
        conclusion: Sentences. Beside `abstract`, they replace its conclusion.
        options: Other settings of `align`, and `device`, `precision` and `batch_tokens`.

    Returns:
        The scores and the selection.

    Raises:
        Unusable: The abstract cannot be aligned.
        UserError: An option is invalid.
    """
    if (abstract is None) == (premise is None):
        raise TypeError("give either an abstract, or premise and conclusion")
    if "aligners" in options:
        raise UserError("align takes one aligner, as aligner=NAME; for several, use align_corpus")
    resources, values = split_resource_options("align", options, *RAY_OPTIONS)
    settings = build_settings(AlignSettings, values, {"k": k, "aligners": [aligner]})
    validate_align_settings(settings)
    parts = {"premise": premise, "conclusion": conclusion}
    parts = {n: v if isinstance(v, str) else list(() if v is None else v) for n, v in parts.items()}
    record = parse_argument(parts if abstract is None else abstract)
    if premise is None and conclusion is not None:
        record = replace_conclusion(record, parse_sentences(parts, "conclusion"))
    if settings.custom_aligners:
        stage = AlignStage.from_spec(AlignerEnsembleSpec.resolve(settings), resources)
    else:
        if isinstance(record, Skip) and not isinstance(record, MissingHeadingSkip):
            require_abstract(record)  # Raises before a model is loaded.
        stage = _load_stage(settings.model_dump_json(exclude={"k"}), resources)
    result, (name,) = require_abstract(stage.process_records([record], k)[0]), settings.aligners
    return Alignment(result, name, result.scores[name], result.selected[name])


@lru_cache(maxsize=4)
def _load_stage(settings_json: str, resources: ResourceSettings) -> AlignStage:
    spec = AlignerEnsembleSpec.resolve(AlignSettings.model_validate_json(settings_json))
    return AlignStage.from_spec(spec, resources)


def align_corpus(
    inputs: Inputs,
    out: Address,
    *,
    split: str | None = None,
    limit: int | None = None,
    update: bool = False,
    **options: Any,
) -> Run:
    """Align many abstracts, as `argalign align --out` does.

    Args:
        inputs: Any supported input.
        out: The run directory. The same call resumes it.
        split: "train", "validation", "test" or "all", the default.
        limit: The maximum number of abstracts.
        update: Whether `out` may hold a run of other input. Only new and changed records are
            then computed, and the result's `update_counts` has their numbers.
        options: The command's settings, such as `aligners` and `k`, and hardware options.

    Returns:
        The finished run.

    Raises:
        UserError: An option is invalid, nothing is usable, or `out` holds a different run.
    """
    resources, values = split_resource_options("align_corpus", options)
    settings = build_settings(AlignSettings, values)
    request = AlignRequest(normalize_inputs(inputs), settings, resources, split, limit)
    return run_alignment(request, out, update)


def agreement(
    folders: Address | Sequence[Address], *, out: Address | None = None, **options: Any
) -> Agreement:
    """Score aligners against labelled support links, as `argalign agreement` does.

    Args:
        folders: Directories of brat's .txt and .ann files.
        out: A run directory for the scores and a report. The same call resumes it.
        options: `aligners`, their models, and `device`, `precision` and `batch_tokens`.

    Returns:
        Each aligner's mean average precision, with intervals and tests.

    Raises:
        UserError: An option is invalid, or nothing is usable.
    """
    unused_names = "k", "exact_k", "infer_conclusions", *RAY_OPTIONS
    resources, values = split_resource_options("agreement", options, *unused_names)
    settings = build_settings(AlignSettings, {"aligners": DEFAULT_ALIGNERS}, values)
    result = evaluate_agreement(normalize_inputs(folders), settings, resources, out)
    if out:
        write_report(out)
    return result


def train_roles(inputs: Inputs, out: Address, *, limit: int | None = None, **options: Any) -> Run:
    """Train a model of sentence roles on section headings, as `argalign roles` does.

    Args:
        inputs: Abstracts with headings.
        out: The model directory, for the setting `roles_model`.
        limit: The maximum number of abstracts.
        options: The command's settings, and `device`.

    Returns:
        The model directory.

    Raises:
        UserError: An option is invalid, or the input has too few abstracts with headings.
    """
    resources, values = split_resource_options("train_roles", options, "precision", *RAY_OPTIONS)
    settings = build_settings(RolesSettings, values)
    return roles.train_roles(normalize_inputs(inputs), out, settings, resources, limit)
