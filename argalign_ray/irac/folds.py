"""Train, validation and test splits. Pairs with the same `Pair.group` stay in one split."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from argalign_ray.errors import UserError
from argalign_ray.irac.reasoning import Pair
from argalign_ray.records import hash_to_fraction

type _Split = tuple[list[Pair], list[Pair]]


@dataclass(frozen=True)
class Fold:
    train: list[Pair]
    validation: list[Pair]
    test: list[Pair]


def _shuffle_groups(pairs: Sequence[Pair], salt: str) -> list[str]:
    groups = {pair.group for pair in pairs}
    return sorted(groups, key=lambda group: hash_to_fraction(f"{salt}:{group}"))


def _partition_pairs(pairs: Sequence[Pair], held_out_groups: set[str]) -> _Split:
    remaining = [pair for pair in pairs if pair.group not in held_out_groups]
    return remaining, [pair for pair in pairs if pair.group in held_out_groups]


def split_validation(pairs: Sequence[Pair], share: float, seed: int) -> _Split:
    """Return the training and validation pairs. Validation gets `share` of the groups."""
    groups = _shuffle_groups(pairs, f"validation:{seed}")
    if len(groups) < 2:
        raise UserError("training needs at least 2 distinct pairs, 1 for validation; add pairs")
    validation_count = min(len(groups) - 1, max(1, round(share * len(groups))))
    return _partition_pairs(pairs, set(groups[:validation_count]))


def split_in_domain(pairs: Sequence[Pair], fold_count: int, share: float, seed: int) -> list[Fold]:
    """Split one topic's pairs into folds, each with `share` of its non-test pairs to validate."""
    groups = _shuffle_groups(pairs, f"fold:{seed}")
    if len(groups) < max(fold_count, 3) or len(groups) - math.ceil(len(groups) / fold_count) < 2:
        raise UserError(
            f"topic {pairs[0].topic} has {len(groups)} distinct pairs, too few for {fold_count}"
            " folds; add pairs, reduce folds, or remove it from topics"
        )
    splits = (_partition_pairs(pairs, set(groups[i::fold_count])) for i in range(fold_count))
    return [Fold(*split_validation(train, share, seed), test) for train, test in splits]


def split_out_of_domain(pairs: Sequence[Pair], topic: str, share: float, seed: int) -> Fold:
    """Test on `topic`, and split the other topics' pairs into training and validation."""
    test = [pair for pair in pairs if pair.topic == topic]
    train, _ = _partition_pairs(pairs, {pair.group for pair in test})
    if not train:
        hint = "add one, or --set out_of_domain=none and a chat model's examples=in-domain"
        raise UserError(f"out_of_domain needs a second topic; {hint}")
    return Fold(*split_validation(train, share, seed), test)
