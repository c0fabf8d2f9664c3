"""Derives the action phrase of a claim: "We should ban whaling" gives "Banning whaling"."""

import re

from argalign_ray.corpus.text.headings import build_word_set

_CLAIM_PATTERN = re.compile(
    r"(?P<subject>.+?) (?:should|must|ought|needs?(?= to))(?P<negation>n['’]t| not| never)?(?: to)?"
    r" (?P<predicate>.+)",
    re.IGNORECASE,
)
_SUBJECT_CLAUSE = r",|n['’]t\b|\b(?:we|i|you|that|if|why|thinks?|believes?|no|not|nobody|never)\b"
_GENERIC_SUBJECTS = build_word_set("we one you i")
# A stressed last syllable doubles its final consonant. Spelling does not show stress, hence a list.
_DOUBLING_VERBS = build_word_set("""
    abet abhor acquit admit allot annul begin commit compel concur confer control debug defer deter
    dispel embed emit equip excel expel extol forbid forget format incur infer kidnap occur offset
    omit outbid outrun overlap overrun overstep patrol permit prefer program propel quit rebel
    rebut recur refer regret remit repel rerun reset submit transfer transmit unban undercut
    underpin upset
""")
_IRREGULAR_STEMS = {"be": "be", "panic": "panick", "traffic": "traffick", "mimic": "mimick"}
_VERB_BY_PARTICIPLE = dict(
    pair.split(":")
    for pair in build_word_set("""
        begun:begin borne:bear bought:buy bred:breed shed:shed sped:speed
        broken:break brought:bring built:build caught:catch
        chosen:choose cut:cut dealt:deal done:do drawn:draw driven:drive eaten:eat fed:feed
        felt:feel forbidden:forbid forgiven:forgive forgotten:forget fought:fight found:find
        frozen:freeze given:give grown:grow heard:hear held:hold hidden:hide kept:keep known:know
        laid:lay led:lead left:leave let:let lost:lose made:make met:meet overseen:oversee
        overthrown:overthrow paid:pay put:put read:read rebuilt:rebuild repaid:repay
        rethought:rethink rewritten:rewrite run:run said:say seen:see sent:send set:set shot:shoot
        shown:show shut:shut sold:sell sought:seek spent:spend split:split spoken:speak
        struck:strike taken:take taught:teach thrown:throw told:tell torn:tear understood:understand
        undertaken:undertake undone:undo upheld:uphold withdrawn:withdraw withheld:withhold
        won:win worn:wear written:write freed:free agreed:agree guaranteed:guarantee tied:tie
    """)
)
_VERBS_ENDING_IN_LY = build_word_set(
    "ally apply bully comply fly imply multiply rally rely reply supply tally"
)
_ADVERBS = build_word_set("""
    again all also always better even first further hence however indeed instead just maybe now only
    perhaps rather sometimes soon still then therefore thus
""")
_ADJECTIVES = build_word_set("co-ed naked rugged sacred wicked")
_DOUBLING_PATTERN = re.compile(
    r"(?:de|mis|off|out|over|re|retro|un|under|up)(?:ban|bid|cut|fit|map|run|set)"
    r"|(?:s?qu|[^aeiou])*[aeiou][^aeiouwxy]"
)
_NON_VERBS = build_word_set("a an the all both no not at in as for of never")


def derive_action_phrase(claim: str) -> str | None:
    """Return the gerund phrase, or None if no rule matches, as for a claim with two clauses."""
    match = _CLAIM_PATTERN.fullmatch(re.sub(r"(?<!\.\w)[.!]+$", "", " ".join(claim.split())))
    if not match or re.search(r"[;?]|\b(?:because|should|must|but)\b", match["predicate"].lower()):
        return None
    subject, words = match["subject"], match["predicate"].split()
    has_specific_subject = subject.lower() not in _GENERIC_SUBJECTS
    if has_specific_subject and re.search(_SUBJECT_CLAUSE, subject.lower()):
        return None
    prefix = ["not"] * bool(match["negation"]) + _extract_adverbs(words)
    if has_specific_subject and words and words[0].lower() == "be":
        phrase = _convert_passive(subject, words[1:])
    else:
        phrase = _convert_active(words)
        prefix = [subject, *prefix] if has_specific_subject else prefix
    if not phrase:
        return None
    text = " ".join(prefix + phrase)
    return text[0].upper() + text[1:]


def normalize_claim(claim: str) -> str:
    """Return a key that active and passive wordings of a claim share."""
    words = re.findall(r"\w+", (derive_action_phrase(claim) or claim).casefold())
    return " ".join(word for word in words if word not in ("a", "an", "the"))


def _convert_active(words: list[str]) -> list[str] | None:
    if not words or not re.fullmatch(r"[a-z-]+", verb := words[0].lower()) or verb in _NON_VERBS:
        return None
    if len(words) > 2 and words[1] in ("and", "or"):
        second_phrase = _convert_active(words[2:])
        return [_build_gerund(verb), words[1], *second_phrase] if second_phrase else None
    # Ambiguous: "ban cars and tax fuel" has two verbs, but "ban cars and tax havens" has one.
    return None if {"and", "or"} & set(words[1:-2]) else [_build_gerund(verb), *words[1:]]


def _convert_passive(subject: str, words: list[str]) -> list[str] | None:
    adverbs = _extract_adverbs(words)
    if not words or subject.lower() in ("there", "it") or {"and", "or", "by"} & set(words):
        return None
    if subject[1:] == subject[1:].lower() or subject.split()[0] in ("The", "A", "An", "All"):
        subject = subject[0].lower() + subject[1:]
    participle = words[0].lower()
    if participle in _VERB_BY_PARTICIPLE:
        return [*adverbs, _build_gerund(_VERB_BY_PARTICIPLE[participle]), subject, *words[1:]]
    if re.fullmatch(r"(?!un)..+ed", participle) and participle not in _ADJECTIVES:
        return [*adverbs, re.sub("i$", "y", participle[:-2]) + "ing", subject, *words[1:]]
    return None if participle.endswith("ing") else ["making", subject, *adverbs, *words]


def _extract_adverbs(words: list[str]) -> list[str]:
    """Remove the leading adverbs from `words` and return them. The last word always stays."""
    adverbs = []
    while len(words) > 1 and (
        words[0] in _ADVERBS or (words[0].endswith("ly") and words[0] not in _VERBS_ENDING_IN_LY)
    ):
        adverbs.append(words.pop(0))
    return adverbs


def _build_gerund(verb: str) -> str:
    prefix, hyphen, stem = verb.rpartition("-")
    if stem in _IRREGULAR_STEMS:
        return f"{prefix}{hyphen}{_IRREGULAR_STEMS[stem]}ing"
    if stem in _DOUBLING_VERBS or _DOUBLING_PATTERN.fullmatch(stem):
        return f"{verb}{verb[-1]}ing"
    return prefix + hyphen + re.sub(r"(?<![eoy])e$", "", re.sub("ie$", "y", stem)) + "ing"
