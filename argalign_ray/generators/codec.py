"""Conversion between text and token ids, shared by training and decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from transformers import AddedToken, AutoConfig, AutoTokenizer

from argalign_ray.backends.base import TokenIds
from argalign_ray.config.loading import PREMISE_PLACEHOLDER
from argalign_ray.errors import UserError
from argalign_ray.generators.model_config import GeneratorConfig
from argalign_ray.generators.prompts import build_chat_messages
from argalign_ray.generators.vocabulary import add_missing_characters
from argalign_ray.models import hub
from argalign_ray.models.devices import get_context_length

_DEFAULT_TOKENS = {"bos": "<s>", "eos": "</s>", "pad": "<pad>", "unk": "<unk>"}


@dataclass(frozen=True, slots=True)
class EncodedExample:
    source: TokenIds
    target: TokenIds
    is_truncated: bool = False
    """Whether the source was truncated."""


class Codec:
    """A model's tokenizer, with the prompt and the length limits of its `GeneratorConfig`.

    Args:
        add_gap_token: Add `config.gap_token` to the vocabulary, for training.
        add_characters: Add the characters that the vocabulary lacks, for training.

    Raises:
        UserError: `config.max_tokens` or `config.prompt` does not fit the model's context.
    """

    def __init__(
        self,
        model: hub.ModelRef,
        config: GeneratorConfig,
        add_gap_token: bool = False,
        add_characters: bool = False,
    ) -> None:
        tokenizer, self.new_tokens = _load_tokenizer(model), list[str]()
        if add_characters:
            tokenizer, self.new_tokens = add_missing_characters(tokenizer)
        if add_gap_token and config.gap_token:
            tokenizer.add_tokens(AddedToken(config.gap_token, lstrip=True, normalized=False))
        self.tokenizer, self.config, self.prompt = tokenizer, config, config.prompt
        self.end_id: int = tokenizer.eos_token_id
        self.pad_id: int = self.end_id if tokenizer.pad_token is None else tokenizer.pad_token_id
        model_config = hub.load_pretrained(AutoConfig.from_pretrained, model)
        self.context_length = get_context_length(model_config, tokenizer)
        # A causal model's source and target share one context; half is reserved for the source.
        self.target_limit = self.context_length // (1 if config.seq2seq else 2)
        if config.max_tokens > self.target_limit:
            raise UserError(f"the model's limit is max_tokens={self.target_limit}; lower it")

        # Find the special tokens that the tokenizer adds around any text.
        text_ids, all_ids = self._tokenize_texts(["a"])[0], tokenizer("a")["input_ids"]
        offset = all_ids.index(text_ids[0])
        self.prefix_ids = all_ids[:offset]
        self.suffix_ids = all_ids[offset + len(text_ids) :] if config.seq2seq else []
        if config.chat:
            self._apply_chat_template()
        (prompt_end,) = self._tokenize_texts([self.prompt.partition(PREMISE_PLACEHOLDER)[2]])
        self.suffix_length = len(prompt_end) + len(self.suffix_ids)
        if len(self._tokenize_prompts([""])[0]) >= self._get_source_limit(self.target_limit):
            raise UserError("the prompt leaves no tokens for the premise; shorten the prompt")

    def _apply_chat_template(self) -> None:
        """Tokenize the template separately, so that a premise cannot inject its special tokens."""
        chat = build_chat_messages(self.prompt, PREMISE_PLACEHOLDER)
        # A hybrid reasoning model would spend `max_tokens` on reasoning. Other templates ignore it.
        options = {"add_generation_prompt": True, "tokenize": False, "enable_thinking": False}
        text = self.tokenizer.apply_chat_template(chat, **options)
        prefix, _, suffix = text.partition(PREMISE_PLACEHOLDER)
        self.prompt = " " * prefix.endswith(" ") + PREMISE_PLACEHOLDER
        encoding = self.tokenizer([prefix.removesuffix(" "), suffix], add_special_tokens=False)
        self.prefix_ids, self.suffix_ids = encoding["input_ids"]

    def _tokenize_texts(self, texts: Sequence[str]) -> list[TokenIds]:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return list(self.tokenizer(list(texts), **options)["input_ids"]) if texts else []

    def _tokenize_prompts(self, sources: Sequence[str]) -> list[TokenIds]:
        texts = [self.prompt.replace(PREMISE_PLACEHOLDER, source) for source in sources]
        return [self.prefix_ids + ids + self.suffix_ids for ids in self._tokenize_texts(texts)]

    def _get_source_limit(self, target_length: int) -> int:
        limit = self.context_length - (0 if self.config.seq2seq else target_length)
        return min(limit, self.config.max_source_tokens or limit)

    def encode_sources(
        self, texts: Sequence[str], target_lengths: Sequence[int]
    ) -> list[tuple[TokenIds, bool]]:
        """Return the ids of each prompt, and whether its premise was truncated to fit."""
        encoded = []
        for ids, target_length in zip(self._tokenize_prompts(texts), target_lengths, strict=True):
            excess = max(0, len(ids) - self._get_source_limit(target_length))
            premise_end = len(ids) - self.suffix_length
            encoded.append((ids[: premise_end - excess] + ids[premise_end:], excess > 0))
        return encoded

    def encode_targets(self, texts: Sequence[str]) -> list[TokenIds]:
        """Return the ids that the model should generate for each text, with the end token."""
        if self.config.seq2seq:
            return [[*self.prefix_ids, *ids, self.end_id] for ids in self._tokenize_texts(texts)]
        return [[*ids, self.end_id] for ids in self._tokenize_texts([f" {text}" for text in texts])]

    def has_unknown_token(self, ids: TokenIds) -> bool:
        """Return whether the text that `ids` encodes has a character outside the vocabulary."""
        unknown_id = self.tokenizer.unk_token_id  # In GPT-2, this is also the end token.
        return unknown_id != self.end_id and unknown_id in ids

    def encode_word(self, word: str) -> TokenIds:
        return self._tokenize_texts([f" {word}"])[0]

    def decode_ids(self, ids: TokenIds) -> str:
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return str(self.tokenizer.decode(ids, **options)).strip()


@lru_cache(maxsize=1)
def load_training_codec(
    base: hub.ModelRef, config: GeneratorConfig, *, add_characters: bool
) -> Codec:
    """Return the codec with the added tokens. Preparation, training and export share it."""
    return Codec(base, config, add_gap_token=True, add_characters=add_characters)


def _load_tokenizer(model: hub.ModelRef) -> Any:
    tokenizer = hub.load_pretrained(AutoTokenizer.from_pretrained, model)
    if tokenizer.eos_token is None:
        # Galactica's vocabulary has the default special tokens, but does not declare them.
        vocab = tokenizer.get_vocab()
        tokens = {f"{role}_token": text for role, text in _DEFAULT_TOKENS.items() if text in vocab}
        tokenizer.add_special_tokens(tokens)
    if tokenizer.eos_token is None:
        raise UserError(f"the tokenizer of {model.name} has no end token; choose another model")
    return tokenizer
