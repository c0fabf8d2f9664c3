"""Trains T5 without padding: a batch is one concatenated sequence, and attention splits it again.

Batches are sorted by source length only, so about 40% of a padded decoder's tokens are padding.
Attention loops over the examples in Python, which is efficient only on a CPU.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers.models.t5.modeling_t5 import T5Attention

from argalign_ray.generators.codec import EncodedExample
from argalign_ray.training.sampler import IGNORE_INDEX


def enable_packing(model: Any) -> None:
    """Make a T5 `model` accept the batches of `collate_packed_batch`, and no others."""
    for layer in model.modules():
        if isinstance(layer, T5Attention):
            layer.forward = partial(_compute_attention, layer)


def collate_packed_batch(rows: Sequence[EncodedExample], start_id: int) -> dict[str, Any]:
    """Concatenate `rows`. One without a target has a single ignored label."""
    return {
        "input_ids": torch.tensor([[token for row in rows for token in row.source]]),
        "decoder_input_ids": torch.tensor(
            [[token for row in rows for token in (start_id, *row.target[:-1])]]
        ),
        "labels": torch.tensor([[token for row in rows for token in row.target or [IGNORE_INDEX]]]),
        "source_lengths": [len(row.source) for row in rows],
        "target_lengths": [len(row.target) or 1 for row in rows],
    }


def _compute_biases(layer: T5Attention, lengths: list[int]) -> list[Tensor]:
    """Return each example's position bias, which in the decoder includes the causal mask."""
    bias = layer.compute_bias(max(lengths), max(lengths))[0]
    if layer.is_decoder:
        bias = bias + bias.new_full(bias.shape[1:], -torch.inf).triu(1)
    return [bias[:, :length, :length].contiguous() for length in lengths]


def _compute_attention(
    layer: T5Attention,
    states: Tensor,
    *,
    source_lengths: list[int],
    target_lengths: list[int],
    key_value_states: Tensor | None = None,
    position_bias: list[Tensor] | None = None,
    **_: Any,
) -> tuple[Tensor, list[Tensor] | None, None]:
    """Replaces `T5Attention.forward`. A stack passes its first layer's bias to the other layers."""
    query_lengths = target_lengths if layer.is_decoder else source_lengths
    context, key_lengths = states, query_lengths
    if key_value_states is not None:
        context, key_lengths = key_value_states, source_lengths
    if layer.has_relative_attention_bias:
        position_bias = _compute_biases(layer, query_lengths)

    def split_examples(projection: Tensor, lengths: list[int]) -> list[Tensor]:
        parts = projection.view(-1, layer.n_heads, layer.key_value_proj_dim).split(lengths)
        return [part.transpose(0, 1) for part in parts]

    queries = split_examples(layer.q(states), query_lengths)
    keys = split_examples(layer.k(context), key_lengths)
    values = split_examples(layer.v(context), key_lengths)
    outputs = []
    for index, (query, key, value) in enumerate(zip(queries, keys, values, strict=True)):
        scores = query @ key.mT  # T5 does not scale its scores.
        if position_bias:
            scores = scores + position_bias[index]
        weights = functional.dropout(scores.softmax(dim=-1), layer.dropout, layer.training)
        outputs.append((weights @ value).transpose(0, 1))
    return layer.o(torch.cat(outputs).flatten(1)[None]), position_bias, None
