"""Cross-entropy loss on the target tokens."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from argalign_ray.training.sampler import IGNORE_INDEX

_CHUNK_SIZE = 64
Batch = Mapping[str, Tensor]


def compute_loss_sum(model: Any, batch: Batch, wrapper: Any = None) -> Tensor:
    """Return the summed loss of `batch`. `wrapper` is the DDP or DeepSpeed wrapper of `model`."""
    inputs = dict(batch)
    labels = inputs.pop("labels")
    mask = labels != IGNORE_INDEX
    if model.config.is_encoder_decoder and "decoder_input_ids" not in inputs:
        inputs["decoder_input_ids"] = model.prepare_decoder_input_ids_from_labels(labels)
    # The output layer is the widest, so skip it for padding and prompt positions.
    head = model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, hidden: (hidden[0][mask][None],)):
        logits = (model if wrapper is None else wrapper)(**inputs, use_cache=False).logits[0]
    # Convert to float32 in chunks, so that the allocator can reuse their memory.
    chunks = zip(logits.split(_CHUNK_SIZE), labels[mask].split(_CHUNK_SIZE), strict=True)
    losses = [cross_entropy(rows.float(), targets, reduction="sum") for rows, targets in chunks]
    return torch.stack(losses).sum()


@torch.no_grad()
def compute_loss_totals(model: Any, batches: Iterable[Batch], wrapper: Any = None) -> Tensor:
    """Return the summed loss and the token count, whose ratio is independent of the batching."""
    (model if wrapper is None else wrapper).eval()
    totals = []
    for batch in batches:
        token_count = (batch["labels"] != IGNORE_INDEX).sum()
        totals.append(torch.stack([compute_loss_sum(model, batch, wrapper), token_count]))
    return torch.stack(totals).sum(dim=0)
