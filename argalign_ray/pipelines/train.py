"""`argalign train`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from argalign_ray.aligners.ensemble import AlignerEnsembleSpec
from argalign_ray.aligners.registry import is_baseline, reject_unused_models
from argalign_ray.config.settings import ResourceSettings, TrainSettings, validate_split
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.errors import UserError
from argalign_ray.execution.executor import Executor
from argalign_ray.execution.resources import WorkerPlan
from argalign_ray.generators import model_config
from argalign_ray.generators.model_config import GeneratorConfig, check_weights
from argalign_ray.generators.prompts import get_default_prompt, is_t5
from argalign_ray.models import hub
from argalign_ray.pipelines import align, fitting, training_data
from argalign_ray.pipelines.dataset import Dataset
from argalign_ray.roles.spec import clear_roles_cache
from argalign_ray.stages.stored_selections import resolve_missing_aligners
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import SCRATCH_DIRECTORY, Run, find_finished_run, find_run
from argalign_ray.training.job import ExampleSource, TrainingJob, count_steps

if TYPE_CHECKING:
    from argalign_ray.training.memory_estimate import MemoryEstimate

_LIBRARIES = ("argalign-ray", "torch", "transformers", "peft", "ctranslate2", "ray")


@dataclass(frozen=True)
class TrainRequest:
    inputs: Sequence[Address]
    settings: TrainSettings
    resources: ResourceSettings
    validation: Sequence[Address] = ()
    split: str | None = None
    limit: int | None = None

    def open_dataset(self) -> AbstractContextManager[Dataset]:
        validate_split(self.split)
        selection = self.inputs, self.validation, self.split, self.limit
        records = training_data.read_training_records(*selection)
        return Dataset.from_records(records, self.inputs)

    def resolve_model(self, task: str = "conclusion") -> tuple[hub.ModelRef, GeneratorConfig]:
        """Return the pinned base model, and the config that the trained generator will have."""
        settings = self.settings
        base = hub.resolve_model(settings.model, settings.trust_remote_code)
        hub.require_generator(base)
        if base.local and (base_run := find_finished_run(Location.parse(base.name))):
            check_weights(base_run, Path(base.name), converted=False)
        if settings.dtype == "float16" and is_t5(base):
            raise UserError("T5 overflows in float16; use --set dtype=bfloat16 or dtype=float32")
        keys = {"gap_token", "k", "max_source_tokens", "beams", "max_tokens", "dtype"}
        prompt = settings.prompt or get_default_prompt(base)
        values = settings.model_dump(include=keys)
        return base, GeneratorConfig(task, base.is_seq2seq, prompt, **values)

    def plan_workers(self) -> WorkerPlan:
        nodes = Executor(self.resources).list_nodes()
        return fitting.plan_training_workers(nodes, self.settings, self.resources)

    def check_installed(self) -> None:
        """Raise `UserError` if the settings need a library that is missing, or Ray Train."""
        settings = self.settings
        if settings.quantization and not find_spec("bitsandbytes"):
            raise UserError("these settings need bitsandbytes; run: pip install '.[qlora]'")
        if settings.zero and not find_spec("deepspeed"):
            raise UserError("these settings need deepspeed; run: pip install '.[deepspeed]'")
        if settings.zero and self.resources.workers == 0:
            raise UserError("DeepSpeed needs Ray Train's workers; leave out --workers 0")
        if settings.report_to:
            from transformers.integrations import get_available_reporting_integrations

            available = get_available_reporting_integrations()
            if unknown := set(settings.report_to) - set(available):
                hint = f"install it, or use {', '.join(available)}"
                raise UserError(f"cannot report to {min(unknown)}; {hint}")


@dataclass(frozen=True)
class TrainingEstimate:
    train_count: int
    validation_count: int
    steps: int
    plan: WorkerPlan
    memory: MemoryEstimate


def estimate_training(request: TrainRequest) -> TrainingEstimate:
    """Return what `--dry-run` prints."""
    request.check_installed()
    with request.open_dataset() as dataset:
        plan, settings = request.plan_workers(), request.settings
        base, config = request.resolve_model()
        resolve_missing_aligners(dataset, [settings.aligner], settings)
        from argalign_ray.generators.codec import load_training_codec
        from argalign_ray.training.memory_estimate import estimate_memory
        from argalign_ray.training.sampler import encode_examples

        codec = load_training_codec(base, config, add_characters=True)
        abstracts, share = dataset.iterate_abstracts(), settings.validation_share
        train, validation, _ = training_data.split_for_validation(abstracts, codec, share)
    if not is_baseline(settings.aligner):  # Random sentences are about as long as any others.
        settings = settings.model_copy(update={"aligner": "rand"})
    rows = encode_examples([training_data.build_example(item, settings) for item in train], codec)
    max_length = max(len(row.source) + len(row.target) for row in rows)
    memory = estimate_memory(base, codec, settings, plan.workers, max_length)
    step_count = count_steps(len(rows), settings)
    return TrainingEstimate(len(rows), len(validation), step_count, plan, memory)


def run_training_pipeline(request: TrainRequest, output_directory: Address) -> Run:
    """Train a generator of conclusions into a model directory, or resume that run."""
    executor, aligners = Executor(request.resources), [request.settings.aligner]
    reject_unused_models(aligners, request.settings)
    with executor.open_cluster_connection():
        location = executor.validate_output_directory(output_directory)
        request.check_installed()
        with (
            request.open_dataset() as source,
            align.apply_custom_aligners(source, location, request.settings, executor) as dataset,
        ):
            request.plan_workers()
            base, config = request.resolve_model()
            settings = request.settings.without_custom_aligners()
            names = [name for name in aligners if not is_baseline(name)]
            ensemble = resolve_missing_aligners(dataset, names, settings) if names else None
            selection = ensemble and align.build_selection_fingerprint(dataset, ensemble)
            fingerprint: dict[str, Any] = {"input": dataset.fingerprint, "model": base.identity}
            fingerprint |= settings.fingerprint | {"selection": selection}
            examples = training_data.StoredExamples(location / SCRATCH_DIRECTORY, settings)
            prepare = partial(_prepare_data, dataset, ensemble, base, config, examples, executor)
            return train_examples(location, fingerprint, request, base, config, examples, prepare)


def train_examples(
    location: Location,
    fingerprint: Mapping[str, Any],
    request: TrainRequest,
    base: hub.ModelRef,
    config: GeneratorConfig,
    examples: ExampleSource,
    prepare_data: Callable[[Run], dict[str, int]],
) -> Run:
    """Train for any task. `prepare_data` writes what the workers read, and returns its counts."""
    versions = {name: version(name) for name in _LIBRARIES}
    metadata: dict[str, Any] = {"base": base.name, "versions": versions, "adds_characters": True}
    with Run.open_for_writing(location, "train", fingerprint, **metadata) as run:
        if not run.is_finished:
            run.update_manifest(data=prepare_data(run))
            settings, resources = request.settings.without_custom_aligners(), request.resources
            steps = count_steps(run.manifest["data"]["train"], settings)
            adds = _adds_characters(run)
            job = TrainingJob(base, settings, config, examples, steps, location, resources, adds)
            export = fitting.fit_and_export(job)
            best = min(fitting.read_validation_history(location), key=lambda row: row["eval_loss"])
            result = {"best_step": best["step"], "validation_loss": best["eval_loss"]}
            result["steps"] = steps
            run.update_manifest(training=result, export=export, generator=asdict(config))
        elif location.is_local:
            for converted in (False, True):
                check_weights(run, Path(location.path), converted)
        run.work_directory.remove()
    return run


def _adds_characters(run: Run) -> bool:
    return bool(run.manifest.get("adds_characters"))


def record_training_data(run: Run, base: hub.ModelRef, keys: set[str]) -> None:
    """Store the keys of the training articles, and those that `base` was trained on."""
    if base.local and (base_run := find_run(Location.parse(base.name))):
        keys = keys | model_config.read_training_keys(base_run)
    (run.location / model_config.TRAINING_KEYS_FILE).write_json(sorted(keys))


def _prepare_data(
    dataset: Dataset,
    ensemble: AlignerEnsembleSpec | None,
    base: hub.ModelRef,
    config: GeneratorConfig,
    examples: training_data.StoredExamples,
    executor: Executor,
    run: Run,
) -> dict[str, int]:
    from argalign_ray.generators.codec import load_training_codec
    from argalign_ray.training.sampler import encode_examples

    codec = load_training_codec(base, config, add_characters=_adds_characters(run))
    if ensemble:
        aligned = align.align_dataset(dataset, run.work_directory / "aligned", ensemble, executor)
        skips, abstracts = list(aligned.skips()), aligned.records()
    else:
        skips, abstracts = list(dataset.iterate_skips()), dataset.iterate_abstracts()
    clear_roles_cache()
    share = examples.settings.validation_share
    train, validation, length_skips = training_data.split_for_validation(abstracts, codec, share)
    run.write_skips("input.parquet", skips + length_skips)
    examples.write_split("train", train)
    examples.write_split("validation", validation)
    record_training_data(run, base, set().union(*map(model_config.get_article_keys, train)))
    all_examples = examples.load_training_examples(0) + examples.load_validation_examples()
    rows = encode_examples(all_examples, codec)
    return {
        "train": len(train),
        "validation": len(validation),
        "sources_cut": sum(row.is_truncated for row in rows),
        "unknown_characters": sum(codec.has_unknown_token(row.source + row.target) for row in rows),
    }
