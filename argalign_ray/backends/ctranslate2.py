"""Decoding with CTranslate2."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from argalign_ray.backends.base import BeamSearchParams, DecodeRequest, EngineConfig, TokenIds
from argalign_ray.errors import UserError
from argalign_ray.models.allocator import retain_freed_memory
from argalign_ray.models.batching import TokenBudget
from argalign_ray.models.devices import has_cublas_12
from argalign_ray.progress import add_processed_texts


class CTranslate2Engine:
    """Runs the converted model in `directory`. `tokenizer` maps ids to CTranslate2's strings."""

    def __init__(
        self, directory: Path, tokenizer: Any, config: EngineConfig, quantization: str | None = None
    ) -> None:
        import ctranslate2

        self.seq2seq, dtype, device, batch_tokens = config
        if device == "cuda" and not has_cublas_12():
            hint = "run: pip install '.[gpu]', or add --set engine=transformers"
            raise UserError(f"CTranslate2 needs CUDA 12's cuBLAS; {hint}")
        if dtype not in ctranslate2.get_supported_compute_types(device):
            dtype = "float32"
        self.tokenizer, self.budget = tokenizer, TokenBudget(batch_tokens)
        # On a CPU, concurrent batches are faster than threads within a batch, and share weights.
        thread_count = torch.get_num_threads()
        self.inter_op_threads = thread_count if device == "cpu" else 1
        threads = {"inter_threads": self.inter_op_threads, "intra_threads": 1}
        model_class = ctranslate2.Translator if self.seq2seq else ctranslate2.Generator
        compute_type = quantization or dtype
        self.model = model_class(str(directory), device, compute_type=compute_type, **threads)
        torch.set_num_threads(thread_count)  # CTranslate2 overwrites PyTorch's setting.
        self.precision = str(self.model.compute_type)

    def _convert_to_tokens(self, *sequences: TokenIds) -> list[list[str]]:
        return list(map(self.tokenizer.convert_ids_to_tokens, sequences))

    def decode_requests(
        self, requests: Sequence[DecodeRequest], params: BeamSearchParams
    ) -> list[list[TokenIds]]:
        decode_batch = partial(self._decode_batch, params)
        if self.model.device == "cuda":
            sizes = params.count_tokens(requests)
            return self.budget.map_batches(decode_batch, requests, sizes, padded=True)
        # Submit all requests in one call, so that no thread idles. Larger batches are no faster.
        token_count = sum(len(request.source) for request in requests)
        max_batch_tokens = min(self.budget.max_tokens, 5120) // params.beam_count
        batch_tokens = min(math.ceil(token_count / self.inter_op_threads), max_batch_tokens)
        with retain_freed_memory():
            return decode_batch(requests, max(1, batch_tokens))

    def _decode_batch(
        self, params: BeamSearchParams, requests: Sequence[DecodeRequest], batch_tokens: int = 0
    ) -> list[list[TokenIds]]:
        sources, prefixes = zip(*requests, strict=True)
        options = {
            "beam_size": params.beam_count,
            "num_hypotheses": params.output_count,
            "end_token": params.end_ids,
            "max_batch_size": batch_tokens,
            "batch_type": "tokens",
            "asynchronous": True,
        }

        def wait_for_results(futures: list[Any]) -> list[Any]:
            """On a CPU this call has many batches, which finish longest first."""
            for index in sorted(range(len(futures)), key=lambda index: -len(sources[index])):
                futures[index].result()
                add_processed_texts(bool(batch_tokens))
            return [future.result() for future in futures]

        if self.seq2seq:
            source_tokens = self._convert_to_tokens(*sources)
            prefix_tokens = self._convert_to_tokens(*prefixes) if any(prefixes) else None
            options |= {"min_decoding_length": 0, "max_decoding_length": params.max_tokens}
            options["max_input_length"] = 0  # Disables truncation.
            results = wait_for_results(
                self.model.translate_batch(source_tokens, prefix_tokens, **options)
            )
            convert_to_ids = self.tokenizer.convert_tokens_to_ids
            return [list(map(convert_to_ids, result.hypotheses)) for result in results]
        prompts = self._convert_to_tokens(*(source + prefix for source, prefix in requests))
        options |= {"max_length": params.max_tokens, "include_prompt_in_result": False}
        pairs = zip(
            prefixes, wait_for_results(self.model.generate_batch(prompts, **options)), strict=True
        )
        return [[prefix + ids for ids in result.sequences_ids] for prefix, result in pairs]

    def compute_mean_loss(self, pairs: Iterable[tuple[TokenIds, TokenIds]]) -> float:
        """Return the mean loss per target token of (source, target) pairs."""
        log_probs: list[float] = []
        for source, target in pairs:
            sequences = (source, target[:-1]) if self.seq2seq else (source + target,)
            batches = map(self._convert_to_tokens, sequences)
            (result,) = self.model.score_batch(*batches, max_input_length=0)
            log_probs += result.log_probs if self.seq2seq else result.log_probs[-len(target) :]
        return -sum(log_probs) / len(log_probs)
