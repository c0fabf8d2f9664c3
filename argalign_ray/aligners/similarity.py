"""csim: the cosine between the embeddings of a sentence and of the conclusion."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from argalign_ray.aligners.mixed_precision import BoundedScores, ModelAligner
from argalign_ray.aligners.selection import Floats
from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import Unusable
from argalign_ray.kernels.dispatch import has_kernel_backend
from argalign_ray.kernels.exact_precision import choose_device_and_precision
from argalign_ray.kernels.layers import replace_layers
from argalign_ray.kernels.precision import SPLIT_FLOAT16
from argalign_ray.models import hub
from argalign_ray.models.device_memory import copy_to_device
from argalign_ray.models.encoder_inputs import EncoderInputs, expand_attention_masks
from argalign_ray.models.tokenization import BYTES_PER_TOKEN, PROBE_TEXTS, TokenIds, count_tokens
from argalign_ray.records import Abstract

# Bounds on the error of a cosine; docs/aligners.md has the method.
ERROR_BOUNDS = {"bfloat16": 0.005, "float16": 0.001, SPLIT_FLOAT16: 2e-5, "float32": 2e-6}


class TokenizedText(NamedTuple):
    text: str
    token_ids: TokenIds


Pair = tuple[TokenizedText, TokenizedText]


class SimilarityAligner(ModelAligner[Pair]):
    names: Sequence[str] = ("csim",)
    chunk_size = 512

    def __init__(self, model: Any, precision: str, batch_tokens: int | None = None) -> None:
        default_batch_tokens = 512 if model.device.type == "cpu" else 32768
        super().__init__(model.device, precision, batch_tokens or default_batch_tokens)
        self.tolerances = {"csim": 0.005}
        self.model = model.eval()
        self.prompt = model.prompts.get(model.default_prompt_name) or ""
        # encode() truncates texts at max_seq_length, which is often below the context length.
        # MPNet and RoBERTa keep two positions for padding.
        config = getattr(model.transformers_model, "config", None)
        positions = getattr(config, "max_position_embeddings", 0) - 2
        if positions > model.max_seq_length:
            model.max_seq_length = positions
        self.inputs = EncoderInputs(model.tokenizer, self.device)
        self.accepts_token_ids = self._probe_inputs()
        replace_layers(model, precision)
        expand_attention_masks(model.transformers_model)
        if has_kernel_backend(self.device):  # Verifies the kernels.
            probe = self._tokenize_texts(PROBE_TEXTS)
            for lower_precision in self.precisions[:-1]:
                self.score_pairs([(text, probe[0]) for text in probe], lower_precision)
            self.pair_counts.clear()

    def _probe_inputs(self) -> bool:
        """Return whether `pad_batch` gives the model the same inputs as `encode` does."""
        if self.prompt or self.model.truncate_dim:
            return False
        expected = dict(self.model.preprocess(list(PROBE_TEXTS)))
        token_types = expected.pop("token_type_ids", torch.zeros(()))
        if expected.pop("modality", "text") != "text" or token_types.any():
            return False
        batch = self.inputs.pad_batch(self.inputs.encode_texts(PROBE_TEXTS))
        matches = (torch.equal(batch[name].cpu(), expected[name]) for name in batch)
        return batch.keys() == expected.keys() and all(matches)

    def _tokenize_texts(self, texts: Sequence[str]) -> list[TokenizedText]:
        token_ids = self.inputs.encode_texts([self.prompt + text for text in texts])
        return list(map(TokenizedText, texts, token_ids, strict=True))

    def build_pairs(self, abstracts: Sequence[Abstract]) -> list[list[Pair] | Unusable]:
        texts = [text for item in abstracts for text in (item.conclusion_text, *item.premise)]
        tokenized, limit = iter(self._tokenize_texts(texts)), self.model.max_seq_length
        groups: list[list[Pair] | Unusable] = []
        for abstract in abstracts:
            conclusion, *premises = islice(tokenized, 1 + len(abstract.premise))
            length = max(len(text.token_ids) for text in (conclusion, *premises)) // BYTES_PER_TOKEN
            if limit and length > limit:
                detail = f"one text is {length} tokens; the embedding model's limit is {limit}"
                groups.append(Unusable("longer than the model's context", detail))
            else:
                groups.append([(premise, conclusion) for premise in premises])
        return groups

    def run_model(self, pairs: list[Pair]) -> Tensor:
        rows: dict[TokenizedText, int] = {}
        indices = np.array([[rows.setdefault(text, len(rows)) for text in pair] for pair in pairs])
        lengths = count_tokens(text.token_ids for text in rows).tolist()
        vectors = self.budget.map_to_tensor(self._embed_batch, list(rows), lengths)
        vectors = torch.nn.functional.normalize(vectors.double())
        # The paper prints 1 - cosine; its released selections are the largest cosines.
        return vectors[copy_to_device(indices, self.device)].prod(dim=1).sum(dim=1, keepdim=True)

    def _embed_batch(self, texts: list[TokenizedText]) -> Tensor:
        if self.accepts_token_ids:
            batch = self.inputs.pad_batch([text.token_ids for text in texts])
            return self.model(batch)["sentence_embedding"]
        options = {"batch_size": len(texts), "convert_to_tensor": True, "show_progress_bar": False}
        return self.model.encode([text.text for text in texts], **options)

    def compute_scores(self, pairs: list[Pair], outputs: Floats, precision: str) -> BoundedScores:
        return outputs, np.full_like(outputs, ERROR_BOUNDS[precision])


def load_similarity(model: hub.ModelRef, resources: ResourceSettings) -> SimilarityAligner:
    """Load the sentence encoder behind csim."""
    from sentence_transformers import SentenceTransformer

    device, precision = choose_device_and_precision(model, resources)
    options = {"device": str(device), "model_kwargs": {"dtype": "float32"}}
    encoder = hub.load_pretrained(SentenceTransformer, model, **options)
    return SimilarityAligner(encoder, precision, resources.batch_tokens)
