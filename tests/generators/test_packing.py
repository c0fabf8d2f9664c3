"""A packed batch trains T5 exactly as a padded one does."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import T5Config, T5ForConditionalGeneration

from argalign_ray.generators.codec import EncodedExample
from argalign_ray.training.loss import compute_loss_sum
from argalign_ray.training.packing import collate_packed_batch, enable_packing
from argalign_ray.training.sampler import collate_batch

TOKEN_IDS = st.integers(1, 29)
ROWS = st.builds(
    EncodedExample, st.lists(TOKEN_IDS, min_size=1, max_size=40), st.lists(TOKEN_IDS, max_size=20)
)


def build_model(dropout_rate=0.0, **options):
    torch.manual_seed(0)
    sizes = {"vocab_size": 30, "d_model": 16, "d_kv": 4, "d_ff": 8, "num_layers": 2, "num_heads": 3}
    config = T5Config(**sizes, dropout_rate=dropout_rate, decoder_start_token_id=0, **options)
    return T5ForConditionalGeneration(config).train()


def compute_loss_and_gradients(model, batch):
    loss = compute_loss_sum(model, batch)
    loss.backward()
    return {"loss": loss} | {name: weight.grad for name, weight in model.named_parameters()}


@settings(max_examples=25)
@given(
    st.lists(ROWS, min_size=1, max_size=5), st.booleans(), st.sampled_from(["relu", "gated-gelu"])
)
def test_packing_preserves_loss_and_gradients(rows, uses_checkpointing, activation):
    model = build_model(feed_forward_proj=activation)
    packed_model = copy.deepcopy(model)
    enable_packing(packed_model)
    if uses_checkpointing:
        packed_model.activation_checkpointing_enable({"use_reentrant": False})
    expected = compute_loss_and_gradients(model, collate_batch(rows, seq2seq=True, pad_id=0))
    actual = compute_loss_and_gradients(packed_model, collate_packed_batch(rows, start_id=0))
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("is_training", [True, False])
def test_attention_dropout_applies_only_in_training(is_training):
    model = build_model(dropout_rate=0.5).train(is_training)
    enable_packing(model)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Dropout):  # Attention does not use this module.
            layer.p = 0
    batch = collate_packed_batch([EncodedExample([3, 4, 5, 6], [7, 8, 1])], start_id=0)
    losses = {compute_loss_sum(model, batch).item() for _ in range(2)}
    assert len(losses) == (2 if is_training else 1)


@pytest.mark.parametrize("weight_dtype", [torch.float32, torch.bfloat16])
def test_packing_supports_autocast_and_bfloat16_weights(weight_dtype):
    model, rows = build_model(), [EncodedExample([3, 4, 5], [7, 8, 1]), EncodedExample([6], [1])]
    expected = compute_loss_sum(model, collate_batch(rows, seq2seq=True, pad_id=0)).item()
    enable_packing(model.to(weight_dtype))
    with torch.autocast("cpu", torch.bfloat16, enabled=weight_dtype == torch.float32):
        loss = compute_loss_sum(model, collate_packed_batch(rows, start_id=0))
    loss.backward()
    assert loss.item() == pytest.approx(expected, rel=0.05)
