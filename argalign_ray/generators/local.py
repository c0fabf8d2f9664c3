"""A generator that runs on local hardware: a trained model, or a pretrained one, zero-shot."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from argalign_ray.backends import base as backend
from argalign_ray.config.settings import DecodingSettings, ResourceSettings
from argalign_ray.errors import UserError
from argalign_ray.generators.base import Prediction
from argalign_ray.generators.model_config import CTRANSLATE2, GeneratorConfig, check_weights
from argalign_ray.generators.prompts import INSTRUCTION, get_default_prompt
from argalign_ray.generators.reuse import load_generator
from argalign_ray.models import hub
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import Run, find_run

if TYPE_CHECKING:
    from argalign_ray.generators.codec import Codec

log = logging.getLogger(__name__)

_OVERRIDABLE_SETTINGS = {"prompt", "gap_token", "k", "beams", "max_tokens"}


@dataclass(frozen=True)
class LocalSpec:
    """The `GeneratorSpec` of a model directory or a Hugging Face model."""

    model: hub.ModelRef
    config: GeneratorConfig
    engine: str
    quantization: str | None
    run: Run | None = None

    @classmethod
    def resolve(cls, name: str, settings: DecodingSettings, task: str = "conclusion") -> LocalSpec:
        """Pin the model's files, choose the engine, and apply the explicitly set `settings`.

        Raises:
            UserError: The model was trained for another `task`, or `settings` require
                CTranslate2 and the model has no conversion.
        """
        if run := find_run(location := Location.parse(name)):
            config, export = GeneratorConfig.from_run(run), run.manifest["export"]
            if config.task != task:
                raise UserError(f"{location} writes {config.task}s, not {task}s; change --model")
            shape = (location / "config.json").read_json()
            model = hub.ModelRef(name, export["weights"], shape, True, settings.trust_remote_code)
            fallback_reason = export["not_converted"]
        else:
            model = hub.resolve_model(name, settings.trust_remote_code)
            config = _build_zero_shot_config(model, settings)
            fallback_reason = "only directories written by `train` are converted"

        if settings.engine == "transformers":
            fallback_reason = fallback_reason or "engine=transformers is set"
        if fallback_reason and (settings.engine == CTRANSLATE2 or settings.quantization):
            raise UserError(f"these settings need CTranslate2, but {fallback_reason}; unset them")
        if fallback_reason and settings.engine == "auto":
            log.info("Decoding with transformers, not CTranslate2: %s", fallback_reason)
        engine = "transformers" if fallback_reason else CTRANSLATE2
        overrides = settings.model_dump(include=_OVERRIDABLE_SETTINGS & settings.model_fields_set)
        overrides["prompt"] = settings.prompt or config.prompt
        return cls(model, replace(config, **overrides), engine, settings.quantization, run)

    @property
    def memory(self) -> float:
        return self.model.memory

    @property
    def fingerprint(self) -> dict[str, Any]:
        decoding = {"engine": self.engine, "quantization": self.quantization}
        return {"model": self.model.identity, **asdict(self.config), **decoding}

    def load(self, resources: ResourceSettings) -> LocalGenerator:
        key = repr((self.fingerprint, resources))
        return load_generator(key, partial(LocalGenerator, self, resources))


def _build_zero_shot_config(model: hub.ModelRef, settings: DecodingSettings) -> GeneratorConfig:
    from transformers import AutoTokenizer

    hub.require_generator(model)
    tokenizer = hub.load_pretrained(AutoTokenizer.from_pretrained, model)
    chat, is_trained = bool(tokenizer.chat_template), settings.gap_token in tokenizer.get_vocab()
    prompt = INSTRUCTION if chat else get_default_prompt(model)
    config = GeneratorConfig.from_settings(settings, prompt, is_trained)
    dtype = model.config.get("dtype") or model.config.get("torch_dtype") or "float32"
    return replace(config, seq2seq=model.is_seq2seq, dtype=dtype, chat=chat)


class LocalGenerator:
    """A loaded codec and decoding engine."""

    def __init__(self, spec: LocalSpec, resources: ResourceSettings) -> None:
        from argalign_ray.backends.ctranslate2 import CTranslate2Engine
        from argalign_ray.backends.transformers import TransformersEngine
        from argalign_ray.generators.codec import Codec
        from argalign_ray.models.devices import choose_device

        device, model = choose_device(resources.device).type, spec.model
        dtype = spec.config.dtype if resources.precision == "auto" else resources.precision
        batch_tokens = resources.batch_tokens or backend.get_default_batch_tokens(model)
        config = backend.EngineConfig(spec.config.seq2seq, dtype, device, batch_tokens)
        self.engine: backend.Engine
        with ExitStack() as stack:
            if spec.run:
                directory = stack.enter_context(spec.run.location.download_directory())
                check_weights(spec.run, directory, converted=spec.engine == CTRANSLATE2)
                model = replace(model, name=str(directory))
            self._model, codec = model, Codec(model, spec.config)
            if spec.engine == CTRANSLATE2:
                path = Path(model.name, CTRANSLATE2)
                self.engine = CTranslate2Engine(path, codec.tokenizer, config, spec.quantization)
            else:
                self.engine = TransformersEngine(model, codec.pad_id, config)
        self.precision = self.engine.precision
        self._set_codec(codec)

    def _set_codec(self, codec: Codec) -> None:
        self.codec, config = codec, codec.config
        self.params = backend.BeamSearchParams(config.beams, 1, config.max_tokens, [codec.end_id])

    def with_config(self, config: GeneratorConfig) -> LocalGenerator:
        """Return a generator with another prompt and limits, which shares the loaded weights."""
        (other := copy(self))._set_codec(type(self.codec)(self._model, config))
        return other

    def __call__(self, sources: Sequence[str], prefixes: Sequence[str] = ()) -> list[Prediction]:
        """Return a prediction for each source. If given, `prefixes` are their forced starts."""
        return [best for (best,) in self._run_search(sources, prefixes, self.params)]

    def generate_prefixes(
        self, sources: Sequence[str], count: int, stop_word: str
    ) -> list[list[Prediction]]:
        """Return the `count` most likely prefixes, which end at a stop word if it is one token."""
        stop_ids = self.codec.encode_word(stop_word)
        end_ids = self.params.end_ids + (stop_ids if len(stop_ids) == 1 else [])
        params = self.params._replace(beam_count=count, output_count=count, end_ids=end_ids)
        return self._run_search(sources, (), params)

    def _run_search(
        self, sources: Sequence[str], prefixes: Sequence[str], params: backend.BeamSearchParams
    ) -> list[list[Prediction]]:
        if not sources:
            return []
        codec, limit = self.codec, params.max_tokens
        encoded = codec.encode_sources(sources, [limit] * len(sources))
        prefix_ids = [ids[:-1][: limit - 1] for ids in codec.encode_targets(prefixes)]
        pairs = zip(encoded, prefix_ids or [[]] * len(sources), strict=True)
        requests = [backend.DecodeRequest(source, prefix) for (source, _), prefix in pairs]
        outputs, predictions = self.engine.decode_requests(requests, params), []
        for (source, is_truncated), hypotheses in zip(encoded, outputs, strict=True):
            cut = ["source"] * is_truncated + ["characters"] * codec.has_unknown_token(source)
            cuts = (cut + ["prediction"] * (len(ids) >= limit) for ids in hypotheses)
            texts = map(codec.decode_ids, hypotheses)
            predictions.append(list(map(Prediction, texts, cuts, strict=True)))
        return predictions
