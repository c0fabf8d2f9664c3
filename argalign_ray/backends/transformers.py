"""Decoding with transformers' `generate`."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from argalign_ray.backends.base import BeamSearchParams, DecodeRequest, EngineConfig, TokenIds
from argalign_ray.models import hub
from argalign_ray.models.batching import TokenBudget
from argalign_ray.storage.parquet import iterate_batches


def pad_inputs(sequences: list[TokenIds], pad_id: int, side: str = "right") -> dict[str, Tensor]:
    """Return the `input_ids` and `attention_mask` of a batch, padded on `side`."""
    rows = [torch.tensor(ids) for ids in sequences]
    mask = pad_sequence(list(map(torch.ones_like, rows)), True, 0, side)
    return {"input_ids": pad_sequence(rows, True, pad_id, side), "attention_mask": mask}


class TransformersEngine:
    """Runs any seq2seq or causal model, without the model's own decoding defaults."""

    def __init__(self, model: hub.ModelRef, pad_id: int, config: EngineConfig) -> None:
        self.seq2seq, self.pad_id = config.seq2seq, pad_id
        dtype = config.dtype if config.device == "cuda" else "float32"
        loader = hub.get_model_class(model).from_pretrained
        self.model = hub.load_pretrained(loader, model, dtype=dtype).to(config.device)
        self.precision = str(self.model.dtype).removeprefix("torch.")
        self.budget = TokenBudget(config.batch_tokens)
        defaults = self.model.generation_config
        self.end_ids = defaults.eos_token_id if isinstance(defaults.eos_token_id, list) else []
        self.model.generation_config = GenerationConfig(
            pad_token_id=pad_id,
            decoder_start_token_id=defaults.decoder_start_token_id,
            forced_bos_token_id=defaults.forced_bos_token_id,
        )

    def decode_requests(
        self, requests: Sequence[DecodeRequest], params: BeamSearchParams
    ) -> list[list[TokenIds]]:
        decode_batch = partial(self._decode_batch, params)
        if self.seq2seq and any(request.prefix for request in requests):
            # Decoder inputs cannot be padded.
            return [decode_batch([request])[0] for request in requests]
        sizes = params.count_tokens(requests)
        return self.budget.map_batches(decode_batch, requests, sizes, padded=True)

    def _decode_batch(
        self, params: BeamSearchParams, requests: list[DecodeRequest]
    ) -> list[list[TokenIds]]:
        end_ids = params.end_ids + self.end_ids
        sources = [source if self.seq2seq else source + prefix for source, prefix in requests]
        inputs = pad_inputs(sources, self.pad_id, "right" if self.seq2seq else "left")
        if self.seq2seq and (prefix := requests[0].prefix):
            start_id = self.model.generation_config.decoder_start_token_id
            inputs["decoder_input_ids"] = torch.tensor([[start_id, *prefix]])
        outputs = self.model.generate(
            **{name: tensor.to(self.model.device) for name, tensor in inputs.items()},
            num_beams=params.beam_count,
            num_return_sequences=params.output_count,
            max_new_tokens=params.max_tokens,
            eos_token_id=end_ids,
        )
        width = max(map(len, sources))
        offsets = [1 if self.seq2seq else width - len(request.prefix) for request in requests]
        rows = (row[offsets[n // params.output_count] :] for n, row in enumerate(outputs.tolist()))
        sequences = (list(takewhile(lambda token: token not in end_ids, row)) for row in rows)
        return list(iterate_batches(sequences, params.output_count))
