"""`argalign oracle`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice

from argalign_ray.aligners.registry import ALIGNERS
from argalign_ray.config.settings import OracleSettings, ResourceSettings
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.errors import UserError
from argalign_ray.evaluation.stored_metrics import store_metric_scores
from argalign_ray.execution.executor import Executor
from argalign_ray.generators.registry import find_generator_type, resolve_generator
from argalign_ray.metrics.base import Metric
from argalign_ray.metrics.registry import resolve_objective
from argalign_ray.pipelines.align import apply_custom_aligners
from argalign_ray.pipelines.dataset import Dataset
from argalign_ray.pipelines.generate import build_generation_fingerprint
from argalign_ray.pipelines.sharding import StageJob, apply_stage, plan_shards
from argalign_ray.pipelines.updating import hash_values
from argalign_ray.stages.oracle import MIN_BATCH_SIZE, ORACLE, OracleStage, count_subsets
from argalign_ray.stages.stored_selections import resolve_missing_aligners
from argalign_ray.storage.location import Location
from argalign_ray.storage.parquet import build_abstract_schema
from argalign_ray.storage.run import Run

_DEFAULT_ALIGNERS = ("npmi", "nppl", "csim", "overlap", "rand")
_IN_PROCESS_TEXT_LIMIT = 2048
_PROBE_ABSTRACT_COUNT = 4


def run_oracle(
    inputs: Sequence[Address],
    model: Address,
    output_directory: Address,
    settings: OracleSettings,
    resources: ResourceSettings,
    split: str | None = None,
    limit: int | None = None,
) -> Run:
    """Find the best subset for each abstract of `split`, which is "test" by default."""
    model, executor = os.fspath(model), Executor(resources)
    reject_hosted_model(model)
    objective, metrics = resolve_objective(settings.metric, resources)
    settings, metric = settings.model_copy(update={"metric": objective}), next(iter(metrics), None)
    location = executor.validate_output_directory(output_directory)
    with Dataset.open(inputs, split or "test", limit) as source, ExitStack() as stack:
        spec = resolve_generator(model, settings)
        settings = settings.model_copy(update={"k": spec.config.k})
        dataset = stack.enter_context(apply_custom_aligners(source, location, settings, executor))
        names = _list_compared_aligners(dataset, settings)
        settings = settings.without_custom_aligners().model_copy(update={"aligners": names})
        ensemble = resolve_missing_aligners(dataset, names, settings, exact_k=True)
        fingerprint = build_generation_fingerprint(dataset, ensemble, model, spec, resources)
        fingerprint |= settings.model_dump(include={"metric", "max_subsets", "seed"})
        if metric:
            fingerprint["metric_identity"] = _identify_metric(metric, dataset)
        fingerprint["aligners"] = sorted(names)
        text_count = count_subsets(dataset.iterate_abstracts(), settings.k, settings.max_subsets)
        metadata = plan_shards(dataset, max(2, MIN_BATCH_SIZE * dataset.count // text_count))
        metadata["model"] = Location.parse(model).label
        with Run.open_for_writing(location, ORACLE, fingerprint, **metadata) as run:
            load_stage = partial(OracleStage, spec, resources, settings, ensemble, metric)
            schema = build_abstract_schema(ORACLE, selected=[ORACLE, *names], predictions=names)
            is_small = text_count <= _IN_PROCESS_TEXT_LIMIT
            options = {"in_process_limit": run.manifest["shards"] if is_small else 1}
            options["memory"] = sum(item.memory for item in (spec, ensemble, metric) if item)
            job = StageJob(load_stage, schema, executor, options | {"uses_tune": True})
            apply_stage(run, dataset, job)
            store_metric_scores(run, metrics)
    return run


def _identify_metric(metric: Metric, dataset: Dataset) -> str:
    """Only its scores show whether a function has changed, so it scores a few sentences."""
    if metric.uses_model:
        return metric.signature
    samples = [
        replace(abstract, selected={ORACLE: [index]}, prediction=sentence)
        for abstract in islice(dataset.iterate_abstracts(), _PROBE_ABSTRACT_COUNT)
        for index, sentence in enumerate(abstract.premise)
    ]
    return hash_values(metric.signature, metric.score_predictions(samples, ORACLE))


def reject_hosted_model(model: str) -> None:
    """Raise `UserError` if `model` is behind an API."""
    if find_generator_type(model).is_hosted:
        raise UserError("the oracle would make hundreds of calls per abstract; name a local model")


def _list_compared_aligners(dataset: Dataset, settings: OracleSettings) -> list[str]:
    k = settings.k
    stored = [name for name in dataset.selections if dataset.has_selections_of_size(name, k)]
    if settings.aligners is None:
        other_names = (name for name in stored if name not in (ORACLE, "first", "full"))
        return list(dict.fromkeys([*_DEFAULT_ALIGNERS, *other_names]))
    for name in settings.aligners:
        if name == ORACLE:
            raise UserError("the oracle cannot be compared with itself; leave out that --aligner")
        if name == "full" or (name in dataset.selections and name not in (*stored, *ALIGNERS)):
            hint = "leave that --aligner out"
            raise UserError(f"{name} does not select {k} of the sentences; {hint}")
    return settings.aligners
