"""Contextual token vectors from a pretrained encoder, for texts of any length."""

from collections.abc import Sequence
from itertools import batched, islice

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from argalign_ray.kernels.layers import replace_layers
from argalign_ray.models import hub
from argalign_ray.models.allocator import retain_freed_memory
from argalign_ray.models.batching import TokenBudget
from argalign_ray.models.devices import choose_device, get_context_length


class TokenEncoder:
    """A BERT-like encoder in float32, without the layers above `layer_count`."""

    def __init__(self, model: hub.ModelRef, device: str, layer_count: int | None = None) -> None:
        options = {"num_hidden_layers": layer_count or model.layer_count, "dtype": "float32"}
        self.model = hub.load_pretrained(AutoModel.from_pretrained, model, **options)
        replace_layers(self.model.to(choose_device(device)), "float32")
        load = AutoTokenizer.from_pretrained
        self.tokenizer = hub.load_pretrained(load, model, add_prefix_space=True)
        context_length = get_context_length(self.model.config, self.tokenizer)
        self._window_size = min(context_length, self.tokenizer.model_max_length) - 2
        self._budget = TokenBudget(768 if self.model.device.type == "cpu" else 16384)

    @torch.no_grad()
    @retain_freed_memory()
    def encode_texts(self, texts: Sequence[str]) -> list[Tensor]:
        """Return each text's [start, tokens..., end] vectors, on the CPU.

        A text that exceeds the model's context is encoded in consecutive windows.
        """
        if not texts:
            return []
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        token_ids = self.tokenizer([text.strip() for text in texts], **options)["input_ids"]
        groups = [list(batched(ids, self._window_size, strict=False)) or [()] for ids in token_ids]
        start, end = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        windows = [[start, *window, end] for group in groups for window in group]
        lengths = list(map(len, windows))
        states = iter(self._budget.map_batches(self._encode_batch, windows, lengths, padded=True))
        return [
            torch.cat([parts[0][:1], *(part[1:-1] for part in parts), parts[-1][-1:]])
            for parts in (list(islice(states, len(group))) for group in groups)
        ]

    def _encode_batch(self, windows: list[list[int]]) -> list[Tensor]:
        inputs = self.tokenizer.pad({"input_ids": windows}, return_tensors="pt")
        states = self.model(**inputs.to(self.model.device)).last_hidden_state.cpu()
        return [rows[: len(window)] for rows, window in zip(states, windows, strict=True)]
