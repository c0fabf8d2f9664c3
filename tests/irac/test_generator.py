import json
from pathlib import Path

import pytest
import sacrebleu

import argalign_ray
from argalign_ray.config.presets import GRID_PRESETS, build_grid_settings
from argalign_ray.config.settings import ENTAILMENT_MODEL, DecodingSettings, ResourceSettings
from argalign_ray.experiments.irac.grid import IracGrid
from argalign_ray.generators.local import LocalSpec
from argalign_ray.irac.consensus import rank_openings
from argalign_ray.irac.reasoning import Opening, Pair, Reasoning
from tests.support import read_csv, require_hub_model

CORPUS = argalign_ray.read_reasonings("sample:")
PAIR = CORPUS.pairs[0]
TRAIN_OPTIONS = {"epochs": 1, "batch_size": 8, "learning_rate": 5e-3, "max_tokens": 90}


@pytest.fixture(scope="module", params=["bart", "llama"])
def model(request, tiny, tmp_path_factory):
    options = TRAIN_OPTIONS | {"epochs": 12, "model": tiny(request.param), "precision": "float32"}
    directory = tmp_path_factory.mktemp("model")
    return argalign_ray.train_reasoner("sample:", directory, workers=0, **options)


def test_both_engines_continue_from_a_decoder_prefix(model):
    sources = [pair.source for pair in CORPUS.pairs[:2]]
    prefixes = [pair.reasonings[0].opening.start for pair in CORPUS.pairs[:2]]
    texts_by_engine = {}
    for engine in ("ctranslate2", "transformers"):
        spec = LocalSpec.resolve(model.location.path, DecodingSettings(engine=engine), "reasoning")
        generator = spec.load(ResourceSettings())
        texts = [prediction.text for prediction in generator(sources, prefixes)]
        assert all(text.startswith(prefix) for text, prefix in zip(texts, prefixes, strict=True))
        assert [len(beams) for beams in generator.generate_prefixes(sources, 3, "And")] == [3, 3]
        texts_by_engine[engine] = [text[:150] for text in texts]
    assert texts_by_engine["ctranslate2"] == texts_by_engine["transformers"]


def test_explain_flags_unparsed_output_and_returns_distinct_candidates(cli, model):
    command = ("irac", "explain", "--model", model.location, PAIR.claim, PAIR.premise)
    (output,) = json.loads(cli(*command, "--json").out)
    assert ("Does not parse" in cli(*command).out) == (Reasoning.parse(output["text"]) is None)
    options = {"model": model, "method": "neighbours", "candidates": 3}
    explanations = argalign_ray.explain(PAIR.claim, PAIR.premise, **options)
    assert len({Opening.parse(explanation.text).knowledge for explanation in explanations}) == 3
    assert "writes reasonings, not conclusions" in (
        cli("generate", "sample:", "--model", model.location, "--out", "g").error_message
    )


def test_retrieval_requires_a_claim_from_its_corpus(cli):
    require_hub_model(ENTAILMENT_MODEL)
    command = ("irac", "explain", "--model", "retrieval:sample:")
    outputs = json.loads(cli(*command, PAIR.claim.upper(), "Fumes.", "-n", 2, "--json").out)
    assert [output["reasoning"]["action"] for output in outputs] == ["Building cycle lanes"] * 2
    assert "car" in outputs[0]["reasoning"]["knowledge"]
    assert "corpus lacks this claim" in cli(*command, "We should go", "Now.").error_message


def test_consensus_ranks_by_overlap_and_removes_duplicates():
    texts = ["a lovely day out", "fewer cars in town", "Fewer cars in town!", "fewer cars on roads"]
    ranked = rank_openings([Opening("Acting", "causes", text) for text in texts], [])
    assert [opening.knowledge for opening in ranked] == [texts[1], texts[3], texts[0]]


@pytest.mark.parametrize(
    ("similarities", "expected"),
    [((0.9, 0.2), "clean air"), ((0.2, 0.9), "less noise"), ((0, 0), "a day out")],
)
def test_neighbour_votes_are_weighted_by_similarity(similarities, expected):
    pairs = [
        Pair("Act", text, reasonings=[Reasoning("Acting", "causes", text, "causes", "joy")])
        for text in ("clean air", "less noise")
    ]
    neighbours = list(zip(pairs, similarities, strict=True))
    ranked = rank_openings([Opening("Acting", "causes", "a day out")], neighbours)
    assert ranked[0].knowledge == expected


@pytest.mark.parametrize("name", [name for name in GRID_PRESETS if name.startswith("irac")])
def test_every_irac_preset_has_trials(name):
    assert IracGrid(["sample:"], build_grid_settings(name)).trials


def test_grid_resumes_scores_and_exports_outputs_for_judging(cli, tiny, tmp_path):
    require_hub_model(ENTAILMENT_MODEL)
    train = TRAIN_OPTIONS | {"model": tiny("bart"), "max_tokens": 40}
    settings = {
        "task": "irac",
        "topics": "invented_cycle_lanes",
        "folds": 2,
        "candidates": 2,
        "bertscore": None,
        "entailment": False,
        "out_of_domain": {"train": train},
        "in_domain": {"on": {"start": "out-of-domain", "train": train}},
    }
    (tmp_path / "grid.yaml").write_text(json.dumps(settings))
    command = ("grid", "sample:", "--preset", "grid.yaml", "--workers", 0, "--out", "g")
    assert "too few for 11 folds" in cli(*command, "--set", "folds=11").error_message
    assert cli(*command, "--set", "in_domain.on.train.max_tokens=999").status == 1
    rows = {row["System"]: row for row in read_csv("g/report/tables/means.csv")}
    assert rows["in-domain, chosen"]["BLEU-2"] == "missing"
    assert rows["out-of-domain"]["% parse"] == "0.0"
    assert cli(*command).status == 0
    assert (
        "epochs was 1, now 2"
        in cli(*command, "--set", "out_of_domain.train.epochs=2").error_message
    )
    assert [path.name for path in Path("g/models").glob("*/*")] == ["out-of-domain"]

    results = json.loads(Path("g/results.json").read_text())
    pairs = CORPUS.topics["invented_cycle_lanes"]
    for outputs in results["outputs"].values():
        assert set(outputs) == {pair.id for pair in pairs}
    for choice in results["choices"]:
        assert choice["validation"][choice["chosen"]] == max(choice["validation"].values())
    retrieved = [Reasoning.parse(results["outputs"]["retrieval"][p.id]["text"]) for p in pairs]
    for pair, reasoning in zip(pairs, retrieved, strict=True):
        assert reasoning not in pair.reasonings
    bleu1 = sacrebleu.BLEU(lowercase=True, smooth_method="none", max_ngram_order=1)
    references = list(zip(*(pair.references for pair in pairs), strict=True))
    expected = bleu1.corpus_score(
        [item.knowledge if item else "" for item in retrieved], references
    )
    row = read_csv("g/report/tables/table3.csv")[0]
    assert row["System"] == "retrieval"
    assert float(row["BLEU-1"]) == pytest.approx(expected.score / 100)
    assert "Does not parse" in Path("g/report/index.html").read_text()

    options = ("--system", "retrieval", "--sample", 4, "--out", "j")
    assert "4 reasonings for 4 pairs" in cli("irac", "annotate", "judge", "g", *options).out
    assert "retrieval" not in Path("j/phase2/tasks.json").read_text()
