"""An entailment encoder with a head that marks the sentences that decide its verdict.

The attribute names of `VerifierNetwork` are keys in adapter.safetensors, and must not change.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from argalign_ray.errors import Unusable
from argalign_ray.kernels.relative_attention import replace_relative_attention
from argalign_ray.models import hub
from argalign_ray.models.device_memory import copy_to_device
from argalign_ray.models.devices import get_context_length
from argalign_ray.verification.retrieval import FeatureExtractor, SentenceRanker
from argalign_ray.verification.spec import find_label_indices

LORA_SCALE = 2
_RELATIVE_CONTEXT_LENGTH = 1024
"""For an encoder that has only relative positions, and so no limit of its own."""


class EncodedPair(NamedTuple):
    """A claim and the sentences that were selected for it."""

    inputs: dict[str, list[int]]
    """The tokenizer's output, without an attention mask."""
    token_sentences: list[int]
    """For each token, its sentence's position in `indices`, or -1."""
    indices: list[int]
    ranker_logits: list[float]
    """Of all sentences, including those that are not in `indices`."""


class VerifierNetwork(nn.Module):
    """The pretrained `encoder`, frozen, and the layers that are trained beside it."""

    def __init__(self, base: hub.ModelRef) -> None:
        super().__init__()
        self.label_indices = find_label_indices(base)
        loader = AutoModelForSequenceClassification.from_pretrained
        self.encoder = hub.load_pretrained(loader, base, dtype="float32").requires_grad_(False)
        replace_relative_attention(self.encoder)
        self.tokenizer = hub.load_pretrained(AutoTokenizer.from_pretrained, base)
        self.extractor = FeatureExtractor(
            self.tokenizer, self.encoder.get_input_embeddings().weight
        )
        self.ranker = SentenceRanker()
        self.evidence_head = nn.Linear(base.hidden_size, 1)
        for parameter in self.evidence_head.parameters():
            nn.init.zeros_(parameter)
        self.temperature = nn.Buffer(torch.ones(()))
        # RoBERTa reserves two positions for padding.
        self.max_length = get_context_length(self.encoder.config, self.tokenizer) - 2
        if base.config.get("position_biased_input") is False:
            self.max_length = _RELATIVE_CONTEXT_LENGTH
        self.eval()

    def move_encoder(self, device: torch.device) -> None:
        """Move everything but the ranker, whose input is computed on the CPU."""
        self.encoder.to(device)
        self.evidence_head.to(device)

    def encode_pair(
        self, claim: str, sentences: Sequence[str], indices: list[int], logits: Sequence[float]
    ) -> EncodedPair:
        """Tokenize `claim` and the `sentences` at `indices`; raise `Unusable` if too long."""
        texts = [sentences[index] for index in indices]
        options = {"return_attention_mask": False, "split_special_tokens": True, "verbose": False}
        encoded = self.tokenizer(" ".join(texts), claim, return_offsets_mapping=True, **options)
        if (length := len(encoded["input_ids"])) > self.max_length:
            detail = f"a claim and its evidence are {length:,} tokens; the limit is"
            raise Unusable("longer than the model's context", f"{detail} {self.max_length:,}")
        ends = list(accumulate(len(text) + 1 for text in texts))
        tokens = zip(encoded.sequence_ids(), encoded.pop("offset_mapping"), strict=True)
        positions = [bisect_right(ends, end) if part == 0 else -1 for part, (_, end) in tokens]
        return EncodedPair(dict(encoded), positions, indices, list(logits))

    def forward(self, pairs: Sequence[EncodedPair]) -> tuple[Tensor, Tensor]:
        """Return the uncalibrated logits of `VERDICTS`, and each sentence's logit, padded."""

        def pad_rows(rows: list[list], value: float) -> Tensor:
            width = max(map(len, rows))
            array = np.array([row + [value] * (width - len(row)) for row in rows])
            return copy_to_device(array, self.encoder.device)

        pad_values = {"input_ids": self.tokenizer.pad_token_id}
        inputs = {
            name: pad_rows([pair.inputs[name] for pair in pairs], pad_values.get(name, 0))
            for name in pairs[0].inputs
        }
        mask = pad_rows([[1] * len(pair.token_sentences) for pair in pairs], 0)
        outputs = self.encoder(**inputs, attention_mask=mask, output_hidden_states=True)
        with torch.autocast(mask.device.type, enabled=False):
            selected = [[pair.ranker_logits[index] for index in pair.indices] for pair in pairs]
            priors = pad_rows(selected, 0).float()
            positions = pad_rows([pair.token_sentences for pair in pairs], -1)
            members = (
                positions[:, None] == torch.arange(priors.shape[1], device=mask.device)[:, None]
            )
            token_logits = self.evidence_head(outputs.hidden_states[-1].float()).mT
            means = (token_logits * members).sum(-1) / members.sum(-1).clamp(min=1)
        return outputs.logits[:, self.label_indices].float(), priors + means

    def get_trained_weights(self) -> dict[str, Tensor]:
        """Return the LoRA matrices, and every other weight that differs from the base model's."""
        trained = {name for name, item in self.named_parameters() if item.requires_grad}
        weights = self.state_dict().items()
        return {n: w for n, w in weights if n in trained or not n.startswith("encoder.")}

    @torch.no_grad()
    def merge_weights(self, data: bytes) -> None:
        """Load `get_trained_weights` from safetensors, and add each LoRA product to its layer."""
        weights, state = safetensors.torch.load(data), self.state_dict()
        for name, weight in weights.items():
            layer, separator, suffix = name.partition(".lora_A.")
            if separator:
                product = weights[f"{layer}.lora_B.{suffix}"].float() @ weight.float()
                state[f"{layer}.weight"].add_(product, alpha=LORA_SCALE)
            elif ".lora_B." not in name:
                state[name].copy_(weight)
        self.requires_grad_(False)
