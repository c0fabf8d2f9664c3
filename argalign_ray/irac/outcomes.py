"""Finds the parts of a premise that can be a reasoning's outcome."""

import re

from argalign_ray.corpus.text.sentences import split_sentences

_MODAL_PATTERN = re.compile(r"\b(?:should|must|ought|needs? to|has to|have to)\b", re.IGNORECASE)
_CONNECTIVE_PATTERN = re.compile(
    r"[,;:]? (?:because(?! of)|since|as|(?:and )?(?:so|therefore|thus|hence)),? "
    r"|[;:,] | - | and ",
    re.IGNORECASE,
)
_FUNCTION_WORDS = "we it they this should must ought need has have to be the of use so therefore"
_MIN_WORD_COUNT = 3


def _extract_prefixes(text: str) -> set[str]:
    """Return the first three letters of each word, so that "banned" matches "ban"."""
    return {word[:3] for word in re.findall(r"[^\W\d_]{2,}", text.casefold())}


def list_outcomes(claim: str, premise: str) -> list[str]:
    """Return the sentences of `premise`, without the clauses that restate `claim`."""
    claim_prefixes = _extract_prefixes(f"{claim} {_FUNCTION_WORDS}")

    def restates_claim(clause: str) -> bool:
        other_count = len(_extract_prefixes(clause) - claim_prefixes)
        return other_count <= 1 and bool(_MODAL_PATTERN.search(clause))

    def strip_claim(sentence: str) -> str:
        for match in _CONNECTIVE_PATTERN.finditer(sentence):
            before, after = sentence[: match.start()], sentence[match.end() :]
            if restates_claim(before):
                return after
            if restates_claim(after):
                return before
        return "" if restates_claim(sentence) else sentence

    premise = " ".join(premise.split())
    clauses = (strip_claim(text).strip(" .!") for text in split_sentences(premise))
    outcomes = [text for text in clauses if len(text.split()) >= _MIN_WORD_COUNT]
    return outcomes or [premise.rstrip(".!") or premise]
