"""Batching by token count, with a limit that is halved after an out-of-memory error."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from argalign_ray.errors import OutOfMemory
from argalign_ray.models.device_memory import copy_to_device, is_out_of_memory
from argalign_ray.progress import add_processed_texts

if TYPE_CHECKING:
    from torch import Tensor


@dataclass
class TokenBudget:
    """The maximum token count of a batch. A longer item gets a batch of its own."""

    max_tokens: int

    def map_batches[Item, Result](
        self,
        function: Callable[[list[Item]], Sequence[Result]],
        items: Sequence[Item],
        sizes: Sequence[int],
        *,
        padded: bool,
    ) -> list[Result]:
        """Apply `function` to each batch, and return the results in the order of `items`."""
        results: dict[int, Result] = {}
        for indices, outputs in self.iterate_batches(function, items, sizes, padded=padded):
            results.update(zip(indices, outputs, strict=True))
        return [results[index] for index in range(len(items))]

    def map_to_tensor[Item](
        self, function: Callable[[list[Item]], Tensor], items: Sequence[Item], sizes: Sequence[int]
    ) -> Tensor:
        """Like `map_batches` with `padded=True`, but return one tensor on the outputs' device."""
        import torch

        batches = self.iterate_batches(function, items, sizes, padded=True)
        indices, outputs = zip(*batches, strict=True)
        order = np.concatenate(indices).argsort()
        return torch.cat(outputs)[copy_to_device(order, outputs[0].device)]

    def iterate_batches[Item, Result](
        self,
        function: Callable[[list[Item]], Result],
        items: Sequence[Item],
        sizes: Sequence[int],
        *,
        padded: bool,
    ) -> Iterator[tuple[list[int], Result]]:
        """Yield each batch's indices into `items`, and the output of `function` for that batch.

        Args:
            function: Processes one batch. After an out-of-memory error it gets a smaller one.
            items: The items to batch.
            sizes: The token count of each item.
            padded: Whether `function` pads a batch. If so, items are sorted by descending size.

        Raises:
            OutOfMemory: A single item does not fit in GPU memory.
        """
        order = list(range(len(items)))
        if padded:
            order.sort(key=lambda index: -sizes[index])
        start = 0
        while start < len(order):
            end, token_count = start + 1, sizes[order[start]]
            while end < len(order):
                size = sizes[order[start if padded else end]]
                if token_count + size > self.max_tokens:
                    break
                end, token_count = end + 1, token_count + size
            batch = order[start:end]
            try:
                output = function([items[index] for index in batch])
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    hint = "run fewer workers per GPU, choose a smaller model, or use --device cpu"
                    raise OutOfMemory(f"out of GPU memory with a single text; {hint}") from None
                self.max_tokens = token_count // 2
            else:
                add_processed_texts(len(batch))
                yield batch, output
                start = end
