"""`argalign align`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from argalign_ray.aligners.ensemble import AlignerEnsembleSpec
from argalign_ray.aligners.registry import ALIGNERS, get_aligner_type, validate_aligners
from argalign_ray.config.settings import AlignerModelSettings, AlignSettings, ResourceSettings
from argalign_ray.corpus.readers.rows import parse_sentences
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.corpus.text.stated import replace_conclusion
from argalign_ray.errors import UserError
from argalign_ray.execution.executor import Executor
from argalign_ray.execution.runtime import count_local_gpus
from argalign_ray.pipelines.dataset import Dataset, Transform
from argalign_ray.pipelines.reuse import copy_inferred_conclusion
from argalign_ray.pipelines.sharding import StageJob, apply_stage, plan_shards
from argalign_ray.pipelines.stage_run import complete_stage_run
from argalign_ray.pipelines.updating import Fingerprint, hash_values, reject_output_as_input
from argalign_ray.records import Abstract, Record
from argalign_ray.roles.conclusion_detection import restore_unheaded_records
from argalign_ray.stages.align import AlignStage, validate_align_settings
from argalign_ray.storage.location import Location
from argalign_ray.storage.parquet import build_abstract_schema, iterate_batches
from argalign_ray.storage.run import Run

GPU_BATCH_SIZE = 4096
"""Abstracts per call on a GPU, where each call ends with a few small rescoring batches."""
SELECTION_INPUT_KEYS = ("headings", "own_scores")
"""The keys of `build_selection_fingerprint` that describe the input."""
_SMALL_BATCH_SIZE = 4
"""Up to this many abstracts take less time than converting the weights to bfloat16."""


@dataclass(frozen=True)
class AlignRequest:
    inputs: Sequence[Address]
    settings: AlignSettings
    resources: ResourceSettings
    split: str | None = None
    limit: int | None = None
    conclusion: str | None = None
    """Stated by the user, for an input of one abstract."""

    @contextmanager
    def open_dataset(self) -> Iterator[Dataset]:
        validate_align_settings(self.settings)
        prepare: Transform = restore_unheaded_records if self.settings.infer_conclusions else iter
        if self.conclusion is not None:
            sentences = parse_sentences({"conclusion": self.conclusion}, "conclusion")
            prepare = partial(_replace_conclusions, sentences)
        with Dataset.open(self.inputs, self.split, self.limit, prepare) as dataset:
            if self.conclusion is not None and dataset.count > 1:
                raise UserError(
                    "--conclusion is for one abstract; for several, add a column `conclusion`"
                )
            yield dataset


def _replace_conclusions(sentences: list[str], records: Iterable[Record]) -> Iterator[Record]:
    return (replace_conclusion(record, sentences) for record in records)


def run_alignment(request: AlignRequest, output_directory: Address, update: bool = False) -> Run:
    """Align the input into a run directory, or resume that run, or with `update` update it."""
    executor = Executor(request.resources)
    with executor.open_cluster_connection():
        location = executor.validate_output_directory(output_directory)
        if update:
            reject_output_as_input(request.inputs, location)
        with (
            request.open_dataset() as source,
            apply_custom_aligners(source, location, request.settings, executor) as dataset,
        ):
            spec = _resolve_spec(dataset, request.settings.without_custom_aligners())
            return align_dataset(dataset, location, spec, executor, update)


def _resolve_spec(dataset: Dataset, settings: AlignSettings) -> AlignerEnsembleSpec:
    return AlignerEnsembleSpec.resolve(settings, infers=bool(dataset.missing_conclusion_count))


def align_dataset(
    dataset: Dataset,
    location: Location,
    spec: AlignerEnsembleSpec,
    executor: Executor,
    update: bool = False,
) -> Run:
    values = {"input": dataset.fingerprint, **build_selection_fingerprint(dataset, spec)}
    fingerprint = Fingerprint(values, ("input", *SELECTION_INPUT_KEYS), ["roles_model"])
    job = _build_job(dataset, spec, executor)
    with complete_stage_run(location, "align", fingerprint, dataset, job, update) as run:
        return run


def _build_job(dataset: Dataset, spec: AlignerEnsembleSpec, executor: Executor) -> StageJob:
    names = sorted(spec.settings.aligners)
    return StageJob(
        partial(AlignStage.from_spec, spec, executor.resources),
        build_abstract_schema(scores=names, selected=[*names, *dataset.selection_counts]),
        executor,
        {"memory": spec.memory},
        min_shard_size=32,
        gpu_batch_size=GPU_BATCH_SIZE if spec.memory else 0,
        policy=AlignmentPolicy(names),
    )


@dataclass(frozen=True)
class AlignmentPolicy:
    """The `ReusePolicy` of `AlignStage` with these aligners."""

    aligners: Sequence[str]

    def hash_input(self, abstract: Abstract) -> str:
        values: list[Any] = [abstract.premise, abstract.conclusion]
        for name in self.aligners:
            if name not in ALIGNERS:
                values += abstract.scores.get(name), abstract.selected.get(name)
            elif ALIGNERS[name].uses_headings:
                values.append(abstract.sections)
            elif ALIGNERS[name].setting == "seed":
                values.append(abstract.id)
        return hash_values(*values)

    def copy_result(self, stored: Abstract, abstract: Abstract) -> Abstract:
        abstract = copy_inferred_conclusion(stored, abstract)
        selected = abstract.selected | {name: stored.selected[name] for name in self.aligners}
        return replace(abstract, scores=stored.scores, selected=selected)


@contextmanager
def apply_custom_aligners(
    dataset: Dataset,
    location: Location,
    settings: AlignerModelSettings,
    executor: Executor,
    **changes: Any,
) -> Iterator[Dataset]:
    """Yield `dataset` with the scores and selections of the user's functions, if there are any.

    Only its scores show whether a function has changed. So it runs on every call, before the
    run's fingerprint is known, into a temporary run under `location` that all workers can reach.
    """
    if not settings.custom_aligners:
        yield dataset
        return
    validate_aligners((), settings)
    spec = _resolve_spec(dataset, settings.to_align_settings(*settings.custom_aligners, **changes))
    directory = replace(location / ".custom-aligners", label=location.label)
    existed, job = location.exists(), replace(_build_job(dataset, spec, executor), policy=None)
    metadata: dict[str, Any] = plan_shards(dataset, job.min_shard_size) | {"overwrite": True}
    with ExitStack() as stack:
        run = stack.enter_context(Run.open_for_writing(directory, "align", {}, **metadata))
        try:
            apply_stage(run, dataset, job)
            yield stack.enter_context(Dataset.from_run(run))
        finally:
            (directory if existed or location.list_names() else location).remove()


def align_in_process(request: AlignRequest) -> Iterator[Record]:
    """Yield the results without storing them. A CPU takes small batches, to print early."""
    resources = request.resources
    if resources.workers or resources.gpus_per_worker:
        raise UserError(
            "--workers and --gpus-per-worker need --out; without it, align runs in-process"
        )
    with request.open_dataset() as dataset:
        spec = _resolve_spec(dataset, request.settings)
        yield from dataset.iterate_skips()
        if resources.precision == "auto" and dataset.count <= _SMALL_BATCH_SIZE:
            resources = resources.model_copy(update={"precision": "float32"})
        stage = AlignStage.from_spec(spec, resources)
        size = GPU_BATCH_SIZE if spec.memory and count_local_gpus(resources) else _SMALL_BATCH_SIZE
        for abstracts in iterate_batches(dataset.iterate_abstracts(), size):
            yield from stage.process_records(abstracts)


def build_selection_fingerprint(dataset: Dataset, spec: AlignerEnsembleSpec) -> dict[str, Any]:
    """Return what the selections of `spec` depend on, other than `dataset.fingerprint`."""
    fingerprint, names = spec.fingerprint, spec.settings.aligners
    if any(get_aligner_type(name).uses_headings for name in names):
        fingerprint["headings"] = dataset.headings_digest
    if custom_names := [name for name in names if name not in ALIGNERS]:
        fingerprint["own_scores"] = dataset.hash_scores(custom_names)
    return fingerprint
