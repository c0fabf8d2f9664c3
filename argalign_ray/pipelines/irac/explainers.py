"""The three sources of reasonings: a trained model, retrieval, and a chat model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Protocol

from argalign_ray.config.grids import Method
from argalign_ray.config.loading import build_settings
from argalign_ray.config.settings import DecodingSettings, ResourceSettings
from argalign_ray.corpus.sources.addresses import Address
from argalign_ray.errors import Unusable, UserError
from argalign_ray.generators.base import Generator, Prediction
from argalign_ray.generators.local import LocalGenerator, LocalSpec
from argalign_ray.irac import chat
from argalign_ray.irac.actions import derive_action_phrase
from argalign_ray.irac.consensus import rank_openings, tokenize_words
from argalign_ray.irac.corpus import read_corpus
from argalign_ray.irac.embeddings import SentenceEmbedder
from argalign_ray.irac.neighbours import NeighbourIndex
from argalign_ray.irac.reasoning import Opening, Pair, Reasoning
from argalign_ray.irac.retrieval import Retriever
from argalign_ray.pipelines.irac.train import TASK, TRAINING_PAIRS_FILE
from argalign_ray.storage.run import Run


@dataclass(frozen=True)
class Source:
    """The pair of a retrieval corpus that a reasoning's knowledge was written for."""

    claim: str
    premise: str
    similarity: float


@dataclass(frozen=True)
class Explanation:
    """One reasoning for a claim and its premise.

    Attributes:
        text: The whole output.
        reasoning: Its five parts; None if `text` does not parse.
        cut: "source" or "prediction" if that reached a token limit, and "characters" if the
            input has a character outside the model's vocabulary.
        source: From retrieval, the `claim` and `premise` that the knowledge was written for, and
            that premise's `similarity` to yours, up to 1.
    """

    text: str
    reasoning: Reasoning | None
    cut: list[str] = field(default_factory=list)
    source: Source | None = None

    @classmethod
    def from_prediction(cls, prediction: Prediction) -> Explanation:
        return cls(prediction.text, Reasoning.parse(prediction.text), prediction.cut)


class Explainer(Protocol):
    def explain_pairs(
        self, pairs: Sequence[Pair], method: Method, count: int
    ) -> Sequence[list[Explanation] | Unusable]:
        """Return up to `count` explanations with distinct knowledge for each pair, best first.

        Raises:
            UserError: This explainer does not support `method`.
        """


class TrainedExplainer:
    """Generates explanations with a model directory from `irac train`, which it loads once."""

    def __init__(self, directory: Address, resources: ResourceSettings) -> None:
        self.directory = Run.open(directory).location
        spec = LocalSpec.resolve(self.directory.address, build_settings(DecodingSettings), TASK)
        self.generator = spec.load(resources)

    @cached_property
    def neighbour_index(self) -> NeighbourIndex:
        corpus = read_corpus([(self.directory / TRAINING_PAIRS_FILE).address])
        return NeighbourIndex(corpus.pairs)

    def decode_pairs(self, pairs: Sequence[Pair]) -> list[Explanation]:
        """Decode one explanation for each pair, without reranking."""
        return [*map(Explanation.from_prediction, self.generator([pair.source for pair in pairs]))]

    def decode_openings(self, pairs: Sequence[Pair], beam_count: int) -> list[list[Opening]]:
        """Run beam search up to the end of the knowledge, and return each pair's beams.

        Beams over whole reasonings would differ in the outcome rather than in the knowledge.
        """
        sources = [pair.source for pair in pairs]
        results = self.generator.generate_prefixes(sources, beam_count, stop_word="And")
        return [[*filter(None, (Opening.parse(beam.text) for beam in beams))] for beams in results]

    def rerank_and_decode(
        self, pairs: Sequence[Pair], openings: Sequence[list[Opening]], method: Method, count: int
    ) -> list[list[Explanation]]:
        """Rank each pair's `openings` by `method`, and decode the rest of the best `count`."""
        prefixes, sources = [], []
        for pair, beams in zip(pairs, openings, strict=True):
            neighbours = self.neighbour_index.find_nearest(pair) if method == "neighbours" else []
            ranked = rank_openings(beams, neighbours)
            if method == "plain":
                ranked.sort(key=beams.index)
            prefixes.append([opening.start for opening in ranked[:count]] or [""])
            sources += [pair.source] * len(prefixes[-1])
        outputs = map(Explanation.from_prediction, self.generator(sources, [*chain(*prefixes)]))
        return [list(islice(outputs, len(pair_prefixes))) for pair_prefixes in prefixes]

    def explain_pairs(
        self, pairs: Sequence[Pair], method: Method, count: int
    ) -> list[list[Explanation]]:
        if method == "plain" and count == 1:
            return [[explanation] for explanation in self.decode_pairs(pairs)]
        openings = self.decode_openings(pairs, max(8, count))
        return self.rerank_and_decode(pairs, openings, method, count)


class RetrievalExplainer:
    """Explains with the knowledge in `pairs`. Several instances can share an `embedder`."""

    def __init__(
        self,
        pairs: Sequence[Pair],
        resources: ResourceSettings,
        embedder: SentenceEmbedder | None = None,
    ) -> None:
        self.retriever = Retriever(pairs, resources, embedder or SentenceEmbedder(resources.device))

    def explain_pairs(
        self, pairs: Sequence[Pair], method: Method, count: int
    ) -> list[list[Explanation] | Unusable]:
        _require_plain_method(method, "retrieval")
        return [self._explain_pair(pair, count) for pair in pairs]

    def _explain_pair(self, pair: Pair, count: int) -> list[Explanation] | Unusable:
        try:
            candidates = self.retriever.list_candidates(pair, count)
        except Unusable as error:
            return error
        return [
            Explanation(
                str(item), item, source=Source(origin.claim, origin.premise, round(score, 2))
            )
            for item, origin, score in candidates
        ]


class ChatExplainer:
    """Explains with a chat model that was loaded with `chat.PROMPT`, and `examples`."""

    def __init__(self, generator: Generator, examples: Sequence[Pair]) -> None:
        self.generator, self.index = generator, NeighbourIndex(examples)

    def explain_pairs(
        self, pairs: Sequence[Pair], method: Method, count: int
    ) -> list[list[Explanation] | Unusable]:
        """Each pair takes `count` requests, which name the knowledge that it already has."""
        _require_plain_method(method, "a chat model")
        chains: list[dict[tuple[str, ...], Explanation]] = [{} for _ in pairs]
        first_answers: list[Explanation | Unusable] = []
        for turn in range(count):
            excluded = ([" ".join(words) for words in by_words] for by_words in chains)
            sources = [
                chat.format_request(self.index, pair, texts, turn)
                for pair, texts in zip(pairs, excluded, strict=True)
            ]
            answers = self._generate_answers(pairs, sources)
            first_answers = first_answers or answers
            for by_words, answer in zip(chains, answers, strict=True):
                if isinstance(answer, Explanation) and answer.reasoning:
                    by_words.setdefault(tokenize_words(answer.reasoning.knowledge), answer)
        return [
            list(by_words.values()) or (first if isinstance(first, Unusable) else [first])
            for by_words, first in zip(chains, first_answers, strict=True)
        ]

    def _generate_answers(
        self, pairs: Sequence[Pair], sources: list[str]
    ) -> list[Explanation | Unusable]:
        if not isinstance(generator := self.generator, LocalGenerator):
            return [
                item if isinstance(item, Unusable) else _parse_answer(item)
                for item in generator(sources)
            ]
        # Small models stray from the form, so the start is forced, and if need be the repetition.
        actions = [derive_action_phrase(pair.claim) or pair.claim.rstrip(".!") for pair in pairs]
        answers = list(
            map(_parse_answer, generator(sources, [f"{action} causes" for action in actions]))
        )
        retries = {
            index: opening.start
            for index, item in enumerate(answers)
            if not item.reasoning
            and (opening := Opening.parse(item.text.partition(". ")[0].rstrip(".") + "."))
        }
        outputs = generator([sources[index] for index in retries], list(retries.values()))
        for index, output in zip(retries, outputs, strict=True):
            answers[index] = _parse_answer(output)
        too_long = Unusable(
            "longer than the model's context", "the examples and the pair do not fit"
        )
        return [too_long if "source" in item.cut else item for item in answers]


def _parse_answer(answer: Prediction) -> Explanation:
    """If the limit was reached in a later line, only that line is incomplete."""
    text, cut = answer.text, answer.cut
    if "prediction" in cut and "\n" in text:
        text, cut = text.rpartition("\n")[0], [part for part in cut if part != "prediction"]
    return Explanation.from_prediction(Prediction(chat.extract_answer(text), cut))


def _require_plain_method(method: Method, name: str) -> None:
    if method != "plain":
        raise UserError(f"{name} does not support method {method!r}; omit the method")
