"""Resolves a chat model, hosted or local, for a task that has its own prompt."""

from typing import Any

from argalign_ray.config.loading import build_settings
from argalign_ray.config.settings import GenerateSettings
from argalign_ray.generators.base import GeneratorSpec
from argalign_ray.generators.registry import find_generator_type, resolve_generator
from argalign_ray.models.hub import resolve_model
from argalign_ray.storage.location import Location

_HOSTED_MAX_TOKENS = 2048
"""A hosted model may spend tokens on reasoning before it answers."""


def resolve_chat_model(
    name: str,
    prompt: str,
    settings: Any,
    local_max_tokens: int,
    cache_directory: Location | None = None,
) -> GeneratorSpec | None:
    """Return the spec of `openai:NAME` or of a model with a chat template, and otherwise None.

    Args:
        name: A `--model` value.
        prompt: The user message, with a placeholder for each input.
        settings: Has `trust_remote_code` and `max_tokens`, which is None for the default.
        local_max_tokens: The default for a local model.
        cache_directory: Where a hosted model's responses are stored.
    """
    generator_type = find_generator_type(name)
    options = {"prompt": prompt, "trust_remote_code": settings.trust_remote_code}
    if generator_type.is_hosted:  # Some hosted models reject any temperature.
        options |= {"max_tokens": settings.max_tokens or _HOSTED_MAX_TOKENS, "temperature": None}
    elif generator_type.has_weights and resolve_model(name, settings.trust_remote_code).is_causal:
        options |= {"max_tokens": settings.max_tokens or local_max_tokens, "engine": "transformers"}
    else:
        return None
    spec = resolve_generator(name, build_settings(GenerateSettings, options), cache_directory)
    return spec if spec.config.chat else None
