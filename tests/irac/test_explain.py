"""Explaining without training: retrieval with real models, and chat models."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import argalign_ray
from argalign_ray.config.settings import ENTAILMENT_MODEL
from argalign_ray.irac.chat import extract_answer
from argalign_ray.irac.outcomes import list_outcomes
from argalign_ray.irac.reasoning import Reasoning
from tests.chat_endpoint import CHAIN, serve_answers
from tests.support import read_csv, require_hub_model

CLAIM = "We should ban plastic bags"
PAIRS = argalign_ray.read_reasonings("sample:").topics["invented_plastic_bags"]


def retrieve(claim, premise, **options):
    require_hub_model(ENTAILMENT_MODEL)
    return argalign_ray.explain(claim, premise, model="retrieval:sample:", **options)


@pytest.mark.parametrize(
    ("premise", "expected"),
    [
        ("We should ban plastic bags because they block drains.", ["they block drains"]),
        ("Bags block drains, so bags should be banned!", ["Bags block drains"]),
        ("Bags must be banned. They block the drains.", ["They block the drains"]),
        ("Shoppers should reuse what they own.", ["Shoppers should reuse what they own"]),
        ("Litter.", ["Litter"]),
    ],
)
def test_outcomes_exclude_the_restated_claim(premise, expected):
    assert list_outcomes(CLAIM, premise) == expected


@given(st.text("ab. ,!;\n", min_size=1, max_size=40).filter(str.strip))
def test_every_outcome_is_a_part_of_its_premise(premise):
    outcomes = list_outcomes(CLAIM, premise)
    assert outcomes
    assert all(text and text in " ".join(premise.split()) for text in outcomes)


@pytest.mark.parametrize(
    ("premise", "source_word", "is_promoted"),
    [
        ("Sea turtles die from swallowing bags.", "Turtles", False),
        ("Our drains would stay clear and safe.", "drains", True),
    ],
)
def test_retrieval_takes_the_outcome_from_the_premise(premise, source_word, is_promoted):
    (result,) = retrieve("Plastic bags should be banned", premise)
    assert result.reasoning == Reasoning.parse(result.text)
    assert result.reasoning.outcome == premise.rstrip(".")
    assert (result.reasoning.first == result.reasoning.second) == is_promoted
    assert source_word in result.source.premise


def test_retrieval_prefers_an_equal_pair():
    for pair in PAIRS:
        results = retrieve(CLAIM, pair.premise.upper(), candidates=2)
        assert {result.reasoning for result in results} == set(pair.reasonings)
        assert results[0].source.similarity == 1


def test_retrieval_matches_a_paraphrase_but_not_the_opposite_claim():
    assert retrieve("Plastic bags must be outlawed", PAIRS[0].premise)[0].source.claim == CLAIM
    for claim in ("We should allow plastic bags", "We should ban paper bags"):
        with pytest.raises(argalign_ray.Unusable, match="lacks this claim"):
            retrieve(claim, PAIRS[0].premise)


def test_command_shows_the_source_or_the_cause_of_no_answer(cli):
    require_hub_model(ENTAILMENT_MODEL)
    command = "irac", "explain", CLAIM
    assert "--model HuggingFaceTB/" in cli(*command, "Turtles die.").error_message
    command += "--model", "retrieval:sample:"
    assert "was written for “Turtles choke" in cli(*command, "Turtles eat bags.").out
    assert "is close to this one" in cli(*command, "The opera starts at eight.").error_message
    assert "only a chat model" in cli(*command, "Turtles die.", "--examples", "x").error_message
    assert "not a chat model" in cli(*command, "Turtles die.", "--model", "copy").error_message


@pytest.mark.parametrize(
    "text",
    [
        f"Here it is:\n\n**Reasoning:** {CHAIN}.\nClaim: more",
        f'"{CHAIN}"',
        f"```\n{CHAIN}\n```",
        "Banning homework causes more free time, and More free time cause children playing",
        "Banning homework causes more free time, which causes children playing.",
    ],
)
def test_chat_answer_is_parsed_without_its_markup(text):
    assert extract_answer(text) == CHAIN


def test_hosted_model_gets_the_nearest_examples_and_its_earlier_knowledge(cli, serve, monkeypatch):
    other = CHAIN.replace("more free time", "shorter evenings at a desk")
    log = serve_answers(
        serve, monkeypatch, [f"<think>Hm.</think>{CHAIN}", CHAIN, other, "No idea."]
    )
    command = "irac", "explain", "We should ban homework", "Turtles choke.", "--model", "openai:any"
    results = json.loads(cli(*command, "-n", 3, "--json").out)
    assert [result["text"] for result in results] == [CHAIN, other]
    prompts = [request["messages"][0]["content"] for request in log]
    *_, nearest, query = prompts[0].split("\n\n")
    assert "Turtles choke on bags" in nearest
    assert query == "Claim: We should ban homework\nPremise: Turtles choke.\nReasoning:"
    assert ["more free time" in prompt for prompt in prompts] == [False, True, True]
    assert "temperature" not in log[0]
    assert "Does not parse: No idea." in cli(*command).out


def test_local_chat_model_explains_an_unseen_claim():
    model = require_hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    (result,) = argalign_ray.explain("Sugar should be taxed", "Obesity is rising.", model=model)
    assert result.reasoning.action == "Taxing sugar"


@pytest.mark.parametrize("examples", ["in-domain", "out-of-domain"])
def test_grid_prompts_without_test_pairs_and_scores_outcomes(
    examples, serve, monkeypatch, tmp_path
):
    require_hub_model(ENTAILMENT_MODEL)
    log = serve_answers(serve, monkeypatch, [CHAIN] * len(PAIRS))
    settings = {"task": "irac", "topics": "invented_plastic_bags", "folds": 2, "bertscore": None}
    settings |= {
        "out_of_domain": None,
        "chat": {"any": {"model": "openai:any", "examples": examples}},
    }
    for _ in range(2):  # The second call sends nothing.
        assert argalign_ray.grid("sample:", tmp_path / "g", **settings).manifest["failures"] == {}
    assert len(log) == len(PAIRS)
    for request in log:
        prompt, _, query = request["messages"][0]["content"].rpartition("\n\n")
        assert query.splitlines()[1] not in prompt
        assert (CLAIM in prompt) == (examples == "in-domain")
    rows = {row["System"]: row for row in read_csv(Path(tmp_path, "g/report/tables/means.csv"))}
    assert (rows["chat, any"]["% parse"], rows["chat, any"]["Outcome follows"]) == ("100.0", "0.0")
    assert float(rows["people's references"]["Outcome follows"]) > 0.5
