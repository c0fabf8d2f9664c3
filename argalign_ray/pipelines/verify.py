"""`argalign verify`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from argalign_ray.config.settings import ResourceSettings, VerifySettings
from argalign_ray.corpus.readers.claims import parse_claims, read_stated_claims
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.errors import UserError
from argalign_ray.execution.executor import Executor
from argalign_ray.execution.runtime import count_local_gpus
from argalign_ray.generators import openai
from argalign_ray.generators.registry import find_generator_type
from argalign_ray.pipelines.dataset import Dataset
from argalign_ray.pipelines.generate import count_failed_calls
from argalign_ray.pipelines.sharding import StageJob
from argalign_ray.pipelines.stage_run import complete_stage_run
from argalign_ray.pipelines.updating import Fingerprint, hash_values, reject_output_as_input
from argalign_ray.records import VERIFY_FIELDS, Abstract, Record
from argalign_ray.stages.verify import VerificationSpec, VerifyStage, needs_roles_model
from argalign_ray.storage.location import Location
from argalign_ray.storage.parquet import build_abstract_schema, iterate_batches
from argalign_ray.storage.run import Run
from argalign_ray.verification.claims import ClaimAssigner
from argalign_ray.verification.passages import hash_weights
from argalign_ray.verification.sources import find_missing_body

KIND = "verify"
_CPU_BATCH_SIZE, _GPU_BATCH_SIZE, _GPU_ARTICLE_BATCH_SIZE = 16, 1024, 64
"""Abstracts per call to a stage. A CPU takes few, to print and commit early."""
_INPUT_FIELDS = ["premise", "conclusion", "sections", "omitted", "inferred", "confidence"]


@dataclass(frozen=True)
class VerifyRequest:
    inputs: Sequence[Address]
    settings: VerifySettings
    resources: ResourceSettings
    claims: str | Sequence[str] = ()
    """Stated for every abstract."""
    claims_file: Address | None = None
    split: str | None = None
    limit: int | None = None

    @property
    def is_hosted(self) -> bool:
        return find_generator_type(self.settings.model or "").is_hosted

    @contextmanager
    def open_dataset(self) -> Iterator[Dataset]:
        location = Location.parse(self.claims_file) if self.claims_file else None
        table = list(read_stated_claims(location)) if location else []
        if location and not table:
            raise UserError(f"{location} has no claims; add a row with id and claim")
        full_text = self.settings.full_text
        assigner = ClaimAssigner(parse_claims(self.claims or []), table, full_text)
        with Dataset.open(self.inputs, self.split, self.limit, assigner, full_text) as dataset:
            abstracts = dataset.iterate_abstracts() if full_text else ()
            missing_bodies = list(filter(None, map(find_missing_body, abstracts)))
            for skip in chain(missing_bodies, assigner.iterate_unused_rows()):
                dataset.add_record(skip)
            yield dataset

    def resolve_spec(self, dataset: Dataset, cache: Location | None = None) -> VerificationSpec:
        infers = any(map(needs_roles_model, dataset.iterate_abstracts()))
        return VerificationSpec.resolve(self.settings, infers, cache)


def run_verification(
    request: VerifyRequest, output_directory: Address, update: bool = False
) -> Run:
    """Verify the input into a run directory, or resume that run, or with `update` update it."""
    # A hosted model's API key stays in this process, and `workers` counts its requests.
    resources = request.resources
    executor = Executor(resources.with_workers(0) if request.is_hosted else resources)
    with executor.open_cluster_connection():
        location = executor.validate_output_directory(output_directory)
        if update:
            reject_output_as_input(request.inputs, location)
        with request.open_dataset() as dataset:
            spec = request.resolve_spec(dataset, cache_directory := location / "answers")
            values = spec.judge.fingerprint | {"roles_model": spec.roles and spec.roles.digest}
            values |= {"input": dataset.fingerprint, "headings": dataset.headings_digest}
            values |= {"full_text": hash_weights()} if request.settings.full_text else {}
            fingerprint = Fingerprint(values, ("input", "headings"), ["roles_model"])
            job = StageJob(
                partial(VerifyStage.from_spec, spec, resources),
                build_abstract_schema(KIND),
                executor,
                {"memory": spec.memory},
                min_shard_size=2 * _CPU_BATCH_SIZE,
                gpu_batch_size=_get_gpu_batch_size(dataset),
                policy=_VerificationPolicy(),
                retry_reason=openai.FAILED,
            )
            options: dict[str, Any] = {"update": update, "validation": spec.judge.validation}
            with complete_stage_run(location, KIND, fingerprint, dataset, job, **options) as run:
                if not (count_failed_calls(run) or run.has_unfinished_update):
                    cache_directory.remove()
    return run


def _get_gpu_batch_size(dataset: Dataset) -> int:
    return _GPU_ARTICLE_BATCH_SIZE if dataset.body_count else _GPU_BATCH_SIZE


class _VerificationPolicy:
    """The `ReusePolicy` of `VerifyStage`."""

    def hash_input(self, abstract: Abstract) -> str:
        values = [getattr(abstract, name) for name in _INPUT_FIELDS]
        if abstract.body_passages:
            values += abstract.title, ascii(abstract.body_passages)
        return hash_values(*values)

    def copy_result(self, stored: Abstract, abstract: Abstract) -> Abstract:
        names = _INPUT_FIELDS + VERIFY_FIELDS
        return replace(abstract, **{name: getattr(stored, name) for name in names})


@contextmanager
def verify_in_process(request: VerifyRequest) -> Iterator[tuple[Iterator[Record], dict[str, Any]]]:
    """Yield the results, which are computed lazily and not stored, and the model's metrics."""
    resources = request.resources
    if (resources.workers and not request.is_hosted) or resources.gpus_per_worker:
        raise UserError(
            "--workers and --gpus-per-worker need --out; without it, verify runs in-process"
        )
    with request.open_dataset() as dataset:
        spec = request.resolve_spec(dataset)
        stage = VerifyStage.from_spec(spec, resources)
        has_gpu = spec.memory and count_local_gpus(resources)
        size = _get_gpu_batch_size(dataset) if has_gpu else _CPU_BATCH_SIZE
        batches = map(stage.process_records, iterate_batches(dataset.iterate_abstracts(), size))
        yield chain(dataset.iterate_skips(), chain.from_iterable(batches)), spec.judge.validation
