"""Sentence vectors for retrieval."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from argalign_ray.models import hub

if TYPE_CHECKING:
    from argalign_ray.backends.token_encoder import TokenEncoder

RETRIEVAL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_MAX_CACHE_SIZE = 100_000


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-9)


class SentenceEmbedder:
    """Loads the model on first use, and embeds each distinct text once."""

    def __init__(self, device: str) -> None:
        self.device, self._cache = device, dict[str, np.ndarray]()

    @cached_property
    def _encoder(self) -> TokenEncoder:
        from argalign_ray.backends.token_encoder import TokenEncoder

        return TokenEncoder(hub.resolve_model(RETRIEVAL_MODEL), self.device)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit vector for each text."""
        if len(self._cache) > _MAX_CACHE_SIZE:
            self._cache.clear()
        pending = [text for text in dict.fromkeys(texts) if text not in self._cache]
        means = (rows.mean(0).numpy() for rows in self._encoder.encode_texts(pending))
        self._cache.update(zip(pending, map(normalize_rows, means), strict=True))
        return np.array([self._cache[text] for text in texts])
