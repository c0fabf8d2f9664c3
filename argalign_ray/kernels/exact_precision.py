"""Chooses the precision of a model whose 16-bit results are checked in float32."""

from typing import Any

from argalign_ray.config import settings
from argalign_ray.config.settings import ResourceSettings
from argalign_ray.kernels.dispatch import has_kernel_backend
from argalign_ray.models.devices import choose_device, has_bfloat16
from argalign_ray.models.hub import ModelRef


def choose_device_and_precision(model: ModelRef, resources: ResourceSettings) -> tuple[Any, str]:
    """Return the device and the lowest precision in which `model` gives exact selections."""
    device = choose_device(resources.device)
    if resources.precision != "auto":
        return device, resources.precision
    # The 16-bit error bounds were measured on the default models only.
    if model.name not in (
        settings.PAPER_SCORING_MODEL,
        settings.PAPER_EMBEDDING_MODEL,
        settings.ENTAILMENT_MODEL,
    ):
        return device, "float32"
    if has_kernel_backend(device):
        return device, "float16"  # As fast as bfloat16 there, with less rescoring.
    return device, "bfloat16" if has_bfloat16(device) else "float32"
