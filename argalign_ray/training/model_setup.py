"""Loads a pretrained generator, and prepares it for training."""

import os
import re
from typing import Any

import torch
from torch.nn.functional import normalize
from transformers import BitsAndBytesConfig

from argalign_ray.config.settings import TrainSettings
from argalign_ray.errors import UserError, get_first_line
from argalign_ray.generators.codec import Codec, EncodedExample, load_training_codec
from argalign_ray.models.devices import choose_device
from argalign_ray.models.hub import ModelRef, get_model_class, load_pretrained
from argalign_ray.training.job import TrainingJob
from argalign_ray.training.sampler import encode_examples, sort_by_length

_NEW_ROW_SCALE = 0.9
"""On validation text, t5-small rarely copies a symbol at 0.7, and invents some at 1."""


def choose_training_device(requested: str) -> torch.device:
    """Return this worker's device, and tell DeepSpeed its type."""
    device = choose_device(requested)
    # accelerate imports DeepSpeed if installed, which would otherwise print its guess to stdout.
    os.environ["DS_ACCELERATOR"] = device.type
    if device.type == "cuda":
        return torch.device(os.environ.get("ACCELERATE_TORCH_DEVICE", "cuda:0"))
    return device


def load_codec_and_validation(job: TrainingJob) -> tuple[Codec, list[EncodedExample]]:
    """Return the codec with the added tokens, and the validation examples, longest first."""
    codec = load_training_codec(job.base, job.config, add_characters=job.adds_characters)
    rows = encode_examples(job.examples.load_validation_examples(), codec)
    return codec, sort_by_length(rows, codec)


def load_base_model(
    base: ModelRef, codec: Codec, settings: TrainSettings, device: torch.device, dtype: torch.dtype
) -> Any:
    """Load `base`, quantized as in `settings`, with deterministic embeddings for added tokens."""
    options: dict[str, Any] = {"dtype": dtype}
    if settings.dropout is not None:
        rates = (name for name, rate in base.config.items() if isinstance(rate, int | float))
        options |= {name: settings.dropout for name in rates if re.search("dropout|pdrop", name)}
    if settings.quantization:
        options["device_map"] = {"": device}
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_8bit=settings.quantization == "int8",
            load_in_4bit=settings.quantization == "nf4",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
        )
    model = load_pretrained(get_model_class(base).from_pretrained, base, **options)
    for layer in model.modules():
        # With this on, one evaluation repacks 4-bit weights and corrupts all later gradients.
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    _resize_embeddings(model, len(codec.tokenizer))
    _initialize_new_tokens(model, codec)
    return model


@torch.no_grad()
def _initialize_new_tokens(model: Any, codec: Codec) -> None:
    """Initialize each new character's embedding as a mix of three rare tokens.

    Fine-tuning barely changes T5's embeddings. A token whose norm is too small is never generated,
    and one far from the rare tokens' embeddings is generated spuriously.
    """
    if not codec.new_tokens:
        return
    token_ids = codec.tokenizer.convert_tokens_to_ids(codec.new_tokens)
    # SentencePiece lists its tokens by descending frequency, before any added token.
    base_count = min(token_ids) - len(codec.tokenizer.added_tokens_decoder)
    generator = torch.Generator().manual_seed(0)
    indices = torch.randint(base_count // 8, (len(token_ids), 3), generator=generator)
    layers = model.get_input_embeddings(), model.get_output_embeddings()
    for weight in {id(layer.weight): layer.weight for layer in layers}.values():
        rare_rows = weight[base_count - base_count // 8 : base_count].float()
        deviations = rare_rows - (center := rare_rows.mean(dim=0))
        length = _NEW_ROW_SCALE * deviations.norm(dim=1).median()
        rows = center + length * normalize(deviations[indices].sum(dim=1))
        weight[token_ids] = rows.to(weight.dtype)


@torch.no_grad()
def _resize_embeddings(model: Any, token_count: int) -> None:
    row_count = model.get_input_embeddings().num_embeddings
    if token_count <= row_count:
        return
    # CTranslate2 requires a multiple of 8 for OPT, and no spare rows for BART or GPT-2.
    multiple = 8 if model.config.model_type == "opt" else None
    model.resize_token_embeddings(token_count, pad_to_multiple_of=multiple, mean_resizing=False)
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        layer.weight[row_count:] = layer.weight[:row_count].mean(dim=0, dtype=torch.float32)


def add_adapter(model: Any, codec: Codec, settings: TrainSettings) -> Any:
    """Add LoRA layers if `settings.lora` is set. The embeddings of added tokens stay trainable."""
    if not settings.lora:
        return model
    from peft import LoraConfig, get_peft_model

    new_tokens = [*codec.new_tokens, *filter(None, [codec.config.gap_token])]
    config = LoraConfig(
        r=settings.lora.rank,
        lora_alpha=settings.lora.alpha,
        lora_dropout=settings.lora.dropout,
        target_modules=settings.lora.modules,
        trainable_token_indices=codec.tokenizer.convert_tokens_to_ids(new_tokens) or None,
    )
    try:
        return get_peft_model(model, config)
    except ValueError as error:
        hint = "name the layers with --set lora.modules=[A,B]"
        raise UserError(f"cannot add LoRA ({get_first_line(error)}); {hint}") from None
