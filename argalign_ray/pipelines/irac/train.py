"""Trains a reasoning generator with the training pipeline for conclusions."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from argalign_ray.config.grids import References, TrainingRecipe
from argalign_ray.config.loading import build_settings
from argalign_ray.config.presets import build_train_settings
from argalign_ray.config.settings import ResourceSettings, TrainSettings
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.errors import UserError
from argalign_ray.execution.executor import Executor
from argalign_ray.irac.corpus import format_jsonl, hash_pairs, read_corpus
from argalign_ray.irac.folds import split_validation
from argalign_ray.irac.reasoning import Pair
from argalign_ray.pipelines.train import TrainRequest, record_training_data, train_examples
from argalign_ray.records import Example, Skip
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import Run

TASK = "reasoning"
TRAINING_PAIRS_FILE = "pairs.jsonl"
"""The file in a model directory that the "neighbours" method searches."""


@dataclass(frozen=True)
class PairExamples:
    """Training examples: all reasonings of each pair, or one sampled for each pair and epoch."""

    train: Sequence[Pair]
    validation: Sequence[Pair]
    references: References
    seed: int

    def load_training_examples(self, epoch: int) -> list[Example]:
        if self.references == "all":
            return _build_examples(self.train)
        rng = random.Random(f"{self.seed}:{epoch}")
        return [rng.choice(_build_examples([pair])) for pair in self.train]

    def load_validation_examples(self) -> list[Example]:
        return _build_examples(self.validation)


def _build_examples(pairs: Sequence[Pair]) -> list[Example]:
    return [Example(pair.source, str(item)) for pair in pairs for item in pair.reasonings]


def build_reasoning_settings(preset: str | None, *layers: Mapping[str, Any]) -> TrainSettings:
    """Build settings from any training preset, without a gap token: no sentence is omitted."""
    return build_train_settings(preset or "irac-bart-base", {"gap_token": None}, *layers)


def train_on_corpus(
    inputs: Sequence[Address],
    output_directory: Address,
    references: Any,
    settings: TrainSettings,
    resources: ResourceSettings,
) -> Run:
    """Read a corpus, hold out validation pairs and train. `references` is "all" or "one"."""
    recipe = build_settings(TrainingRecipe, {"references": references})
    corpus = read_corpus(inputs)
    pairs = [pair for pair in corpus.pairs if pair.reasonings]
    empty_pairs = (pair for pair in corpus.pairs if not pair.reasonings)
    skips = corpus.skips + [Skip(pair.id, pair.premise, "no reasoning") for pair in empty_pairs]
    train, validation = split_validation(pairs, settings.validation_share, settings.seed)
    examples = PairExamples(train, validation, recipe.references, settings.seed)
    return train_pairs(examples, Location.parse(output_directory), settings, resources, skips)


def train_pairs(
    examples: PairExamples,
    location: Location,
    settings: TrainSettings,
    resources: ResourceSettings,
    skips: Sequence[Skip] = (),
) -> Run:
    """Train on `examples` into `location`, or resume there. `skips` are stored with the run.

    Raises:
        UserError: A reasoning exceeds the model's target length, or training cannot start.
    """
    Executor(resources).validate_output_directory(location)
    request = TrainRequest((), settings, resources)
    request.check_installed()
    request.plan_workers()
    base_model, config = request.resolve_model(TASK)

    def prepare_data(run: Run) -> dict[str, int]:
        from argalign_ray.generators.codec import load_training_codec
        from argalign_ray.training.sampler import encode_examples

        codec = load_training_codec(base_model, config, add_characters=True)
        rows = encode_examples(_build_examples([*examples.train, *examples.validation]), codec)
        if (max_length := max(len(row.target) for row in rows)) > codec.target_limit:
            cause = f"has {max_length} tokens, over the model's limit of {codec.target_limit}"
            raise UserError(f"a reasoning {cause}; shorten it, or choose another model")
        run.write_skips("input.parquet", skips)
        record_training_data(run, base_model, {pair.group for pair in examples.train})
        (run.location / TRAINING_PAIRS_FILE).write_bytes(format_jsonl(examples.train).encode())
        return {
            "train": len(examples.load_training_examples(0)),
            "validation": len(examples.load_validation_examples()),
            "sources_cut": sum(row.is_truncated for row in rows),
        }

    metadata = {
        "task": TASK,
        "input": hash_pairs(examples.train),
        "validation": hash_pairs(examples.validation),
        "references": examples.references,
        "model": base_model.identity,
        **settings.fingerprint,
    }
    return train_examples(location, metadata, request, base_model, config, examples, prepare_data)
