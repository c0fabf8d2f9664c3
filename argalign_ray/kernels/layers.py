"""Replacement layers that keep their weights resident in every precision that they compute in."""

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation, NewGELUActivation
from transformers.pytorch_utils import Conv1D

from argalign_ray.kernels import linear
from argalign_ray.kernels.dispatch import Kernel, has_kernel_backend
from argalign_ray.kernels.precision import (
    HALF_PRECISIONS,
    SPLIT_FLOAT16,
    get_precision,
    list_precisions,
)

_GELU_APPROXIMATIONS = {GELUActivation: "none", NewGELUActivation: "tanh"}
_FUSED_ACTIVATIONS = {
    "GPT2MLP": ("c_fc", "act"),
    "MPNetIntermediate": ("dense", "intermediate_act_fn"),
    "BertIntermediate": ("dense", "intermediate_act_fn"),
    "RobertaIntermediate": ("dense", "intermediate_act_fn"),
    "DebertaV2Intermediate": ("dense", "intermediate_act_fn"),
}
"""By module class: a linear layer, and the activation that is the only reader of its output."""
_PRE_LINEAR_NORMS = {"GPT2Block": ("ln_1", "ln_2")}
"""By module class: the layer norms whose output is read only by a linear layer."""


class MixedPrecisionLinear(nn.Module):
    """A linear layer that computes in the precision of the enclosing `use_precision` block."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, precision: str, gelu: str | None
    ) -> None:
        super().__init__()
        self.weight = weight.contiguous() if linear.USE_ONEDNN and weight.is_cpu else weight
        self.bias, self.gelu = bias, gelu
        if precision == "float32":
            return
        self.half_weight = linear.pack_half_precision_weight(weight, precision)
        self.half_bias = None if bias is None else bias.to(self.half_weight.dtype)
        if SPLIT_FLOAT16 in list_precisions(precision, weight.device):
            self.split_weight = linear.SplitWeight.from_float32(weight)
            if precision == "float16":
                self.half_weight = self.split_weight.high

    def forward(self, inputs: Tensor) -> Tensor:
        precision = get_precision()
        if precision in HALF_PRECISIONS:
            inputs = inputs.to(self.half_weight.dtype)
            return linear.apply_linear(inputs, self.half_weight, self.half_bias, self.gelu)
        if precision == "float32":
            return linear.apply_linear(inputs, self.weight, self.bias, self.gelu)
        outputs = linear.split_linear(inputs.flatten(0, -2), *self.split_weight, self.bias)
        outputs = outputs.unflatten(0, inputs.shape[:-1])
        return nn.functional.gelu(outputs, approximate=self.gelu) if self.gelu else outputs


def _apply_layer_norm(
    inputs: Tensor, weight: Tensor, bias: Tensor, epsilon: float, dtype: torch.dtype
) -> Tensor:
    return nn.functional.layer_norm(inputs, weight.shape, weight, bias, epsilon).to(dtype)


layer_norm = Kernel(
    "layer_norm", _apply_layer_norm, "argalign_ray.kernels.triton.layer_norm:apply_layer_norm"
)


class HalfOutputLayerNorm(nn.Module):
    """Normalizes in float32, and writes 16 bits directly when the next layer computes in them."""

    def __init__(self, norm: nn.LayerNorm) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, inputs: Tensor) -> Tensor:
        if (precision := get_precision()) not in HALF_PRECISIONS:
            return self.norm(inputs)
        parameters = self.norm.weight, self.norm.bias, self.norm.eps
        outputs = layer_norm(inputs.flatten(0, -2), *parameters, getattr(torch, precision))
        return outputs.view(inputs.shape)


def replace_layers(model: nn.Module, precision: str) -> None:
    """Replace the layers of a float32 model, on its device, with faster equivalents.

    Args:
        model: The model, which is changed in place and can no longer be moved or trained.
        precision: The lowest precision that the model will compute in.
    """
    class_name = type(model).__name__
    linear_name, activation_name = _FUSED_ACTIVATIONS.get(class_name, ("", ""))
    gelu = _GELU_APPROXIMATIONS.get(type(getattr(model, activation_name, None)))
    for name, layer in model.named_children():
        if type(layer) in (nn.Linear, Conv1D):
            weight = layer.get_parameter("weight").data
            weight = weight.T if isinstance(layer, Conv1D) else weight
            bias = None if layer.bias is None else layer.get_parameter("bias").data
            fused_gelu = gelu if name == linear_name else None
            setattr(model, name, MixedPrecisionLinear(weight, bias, precision, fused_gelu))
        elif gelu and name == activation_name:
            setattr(model, name, nn.Identity())
        elif isinstance(layer, NewGELUActivation):
            setattr(model, name, nn.GELU(approximate="tanh"))
        elif isinstance(layer, nn.LayerNorm) and name in _PRE_LINEAR_NORMS.get(class_name, ()):
            if has_kernel_backend(layer.weight.device):
                setattr(model, name, HalfOutputLayerNorm(layer))
        else:
            replace_layers(layer, precision)
