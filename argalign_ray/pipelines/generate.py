"""`argalign generate`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from argalign_ray.aligners.ensemble import AlignerEnsembleSpec
from argalign_ray.config.settings import GenerateSettings, ResourceSettings
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.execution.executor import Executor
from argalign_ray.generators import openai
from argalign_ray.generators.base import GeneratorSpec, Prediction
from argalign_ray.generators.model_config import get_article_keys
from argalign_ray.generators.prompts import format_premise
from argalign_ray.generators.registry import find_generator_type, resolve_generator
from argalign_ray.pipelines.align import (
    SELECTION_INPUT_KEYS,
    AlignmentPolicy,
    apply_custom_aligners,
    build_selection_fingerprint,
)
from argalign_ray.pipelines.dataset import Dataset
from argalign_ray.pipelines.sharding import StageJob
from argalign_ray.pipelines.stage_run import complete_stage_run
from argalign_ray.pipelines.updating import (
    Fingerprint,
    hash_values,
    iterate_stored_abstracts,
    reject_output_as_input,
)
from argalign_ray.records import Abstract
from argalign_ray.stages.generate import GenerateStage
from argalign_ray.stages.stored_selections import choose_default_aligner, resolve_missing_aligners
from argalign_ray.storage.location import Location
from argalign_ray.storage.parquet import build_abstract_schema
from argalign_ray.storage.run import Run


def run_generation(
    inputs: Sequence[Address],
    model: Address,
    output_directory: Address,
    settings: GenerateSettings,
    resources: ResourceSettings,
    split: str | None = None,
    limit: int | None = None,
    update: bool = False,
) -> Run:
    """Generate a conclusion for each abstract of `split`, which is "test" by default."""
    # A hosted model's API key stays in this process, and `workers` counts its requests.
    is_hosted = find_generator_type(model := os.fspath(model)).is_hosted
    executor = Executor(resources.with_workers(0) if is_hosted else resources)
    with executor.open_cluster_connection(), ExitStack() as stack:
        location = executor.validate_output_directory(output_directory)
        if update:
            reject_output_as_input(inputs, location)
        source = stack.enter_context(Dataset.open(inputs, split or "test", limit))
        spec = resolve_generator(model, settings, cache_directory := location / "answers")
        aligner, k = settings.aligner or choose_default_aligner(source), spec.config.k
        scoring = apply_custom_aligners(source, location, settings, executor, k=k)
        dataset, settings = stack.enter_context(scoring), settings.without_custom_aligners()
        ensemble = resolve_missing_aligners(dataset, [aligner], settings, k=k)
        values = build_generation_fingerprint(dataset, ensemble, model, spec, resources)
        input_keys = ["input", *(f"selection.{key}" for key in SELECTION_INPUT_KEYS)]
        fingerprint = Fingerprint(values | {"aligner": aligner}, input_keys)
        if isinstance(spec, openai.HostedSpec):
            read = partial(_read_stored_predictions, location, aligner, spec.config.gap_token)
            spec = replace(spec, read_stored_predictions=read)
        job = StageJob(
            partial(GenerateStage.from_spec, spec, resources, aligner, ensemble),
            build_abstract_schema("generate", selected=[aligner]),
            executor,
            {"memory": spec.memory + (ensemble.memory if ensemble else 0)},
            min_shard_size=256,
            policy=_GenerationPolicy(aligner, not ensemble, bool(spec.run)),
            retry_reason=openai.FAILED,
        )
        options: dict[str, Any] = {"update": update, "model": Location.parse(model).label}
        with complete_stage_run(location, "generate", fingerprint, dataset, job, **options) as run:
            if not (count_failed_calls(run) or run.has_unfinished_update):
                cache_directory.remove()
    return run


@dataclass(frozen=True)
class _GenerationPolicy:
    """The `ReusePolicy` of `GenerateStage`."""

    aligner: str
    is_selection_stored: bool
    has_training_data: bool

    def hash_input(self, abstract: Abstract) -> str:
        aligners = [] if self.is_selection_stored else [self.aligner]
        return hash_values(
            AlignmentPolicy(aligners).hash_input(abstract),
            self.is_selection_stored and abstract.selected[self.aligner],
            self.has_training_data and sorted(get_article_keys(abstract)),
        )

    def copy_result(self, stored: Abstract, abstract: Abstract) -> Abstract:
        abstract = replace(abstract, selected=stored.selected, prediction=stored.prediction)
        return replace(abstract, cut=stored.cut, trained_on=stored.trained_on)


def _read_stored_predictions(
    location: Location, aligner: str, gap_token: str | None
) -> Iterator[tuple[str, Prediction]]:
    for abstract in iterate_stored_abstracts(location):
        source = format_premise(abstract.premise, abstract.selected[aligner], aligner, gap_token)
        yield source, Prediction(str(abstract.prediction), abstract.cut)


def build_generation_fingerprint(
    dataset: Dataset,
    ensemble: AlignerEnsembleSpec | None,
    model: str,
    spec: GeneratorSpec,
    resources: ResourceSettings,
) -> dict[str, Any]:
    """Return what the predictions depend on. A precision other than the model's changes them."""
    selection = build_selection_fingerprint(dataset, ensemble) if ensemble else "from the input"
    fingerprint = {"input": dataset.fingerprint, "selection": selection, **spec.fingerprint}
    has_weights = find_generator_type(model).has_weights
    if has_weights and resources.precision not in ("auto", spec.config.dtype):
        fingerprint["precision"] = resources.precision
    return fingerprint


def count_failed_calls(run: Run) -> int:
    """Return the number of abstracts whose call to a hosted model failed."""
    return sum(skip.reason == openai.FAILED for skip in run.skips())
