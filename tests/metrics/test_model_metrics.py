"""BERTScore and entailment with real models, in `evaluate`, `oracle` and `grid`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import argalign_ray
from argalign_ray.config.settings import ENTAILMENT_MODEL
from argalign_ray.errors import Unusable, UserError
from argalign_ray.metrics.bertscore import BertScorer
from argalign_ray.metrics.entailment import EntailmentMetric
from argalign_ray.metrics.registry import resolve_metrics
from argalign_ray.records import Abstract
from tests.extensions import length_error
from tests.support import read_csv, require_hub_model, write_jsonl

TRIAL = Abstract(
    "trial",
    [
        "Night cramps are common in older adults.",
        "We assigned 80 adults to stretching or usual care.",
        "Stretching reduced cramps by a third (p = 0.01).",
    ],
    ["Stretching reduced cramps.", "Larger trials are needed."],
    selected={"results": [2], "background": [0], "empty": []},
)
ROW = {"id": TRIAL.id, "premise": TRIAL.premise, "conclusion": TRIAL.conclusion}


@pytest.fixture(scope="module")
def scorer():
    return BertScorer("roberta-base")


@pytest.fixture(scope="module")
def entailment_metrics():
    require_hub_model(ENTAILMENT_MODEL)
    return resolve_metrics("entailment")[1:]


def test_bertscore_matches_the_bert_score_package(scorer):
    import bert_score
    from transformers import AutoTokenizer

    name = "FacebookAI/roberta-base"
    baseline = Path(bert_score.__file__).parent / "rescale_baseline/en/roberta-base.tsv"
    options = {"lang": "en", "rescale_with_baseline": True, "baseline_path": str(baseline)}
    peer = bert_score.BERTScorer(name, 10, **options)
    # transformers 5 ignores the prefix space that bert-score requests for each text.
    peer._tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
    outputs = ["Freedom for animals", TRIAL.premise[2], "less tax"]
    references = [["less tax", "animals roam"], [TRIAL.conclusion_text], ["less tax"]]
    expected = peer.score(outputs, references)[2].tolist()
    for _ in range(2):  # The second call reads the references from the cache.
        assert scorer.score_outputs(outputs, references) == pytest.approx(expected, abs=1e-4)
    assert scorer.score_outputs([" "], [["less tax"]]) == [0]


def test_bertscore_reads_text_beyond_the_context_of_its_model(scorer):
    filler = "The weather was mild. " * 110
    outputs = [filler + TRIAL.conclusion[0], filler + "Buses were late."]
    relevant, irrelevant = scorer.score_outputs(outputs, [TRIAL.conclusion[:1]] * 2)
    assert relevant > irrelevant + 0.1


def test_entailment_judges_findings_against_the_selection(entailment_metrics):
    entailment, sufficiency = entailment_metrics
    predictions = {
        "Stretching reduced cramps. Further research is needed.": 100,
        "Stretching increased cramps.": 0,
        "Stretching reduced cramps. Stretching cured diabetes.": 0,
        TRIAL.premise[2]: 100,
        "": 0,
    }
    abstracts = [replace(TRIAL, prediction=text) for text in predictions]
    assert entailment.score_predictions(abstracts, "results") == [[v] for v in predictions.values()]
    assert entailment.score_predictions(abstracts[:1], "background") == [[0]]
    scores = [sufficiency.score_predictions([TRIAL], name) for name in (*TRIAL.selected, None)]
    assert scores == [[[100]], [[0]], [[0]], [[100]]]
    too_long = replace(TRIAL, prediction="Cramps fell" + " again" * 1100)
    assert isinstance(entailment.score_predictions([too_long], "results")[0], Unusable)


def test_function_may_have_the_name_of_an_unused_model_metric():
    def bertscore(prediction, abstract):
        return 1

    assert not resolve_metrics(bertscore)[1].uses_model
    with pytest.raises(UserError, match="another metric is called bertscore"):
        resolve_metrics([bertscore, "bertscore"])


def test_verify_aligner_selects_the_evidence_of_verify(entailment_metrics):
    claims = argalign_ray.verify(ROW).claims
    evidence = sorted({item.index for claim in claims for item in claim.evidence})
    assert argalign_ray.align(ROW, "verify").selected == evidence == [2]
    assert len(argalign_ray.align(ROW, "verify", k=2, exact_k=True).selected) == 2


def test_grid_stores_model_scores_once_and_evaluate_reuses_them(
    cli, entailment_metrics, monkeypatch
):
    write_jsonl(Path("in.jsonl"), [ROW | {"split": "test"}])
    settings = {"generators": {"copy": {"model": "copy"}}, "aligners": ["first", "overlap"], "k": 1}
    settings |= {"oracle": {"generators": "copy", "metric": "sufficiency"}, "workers": 0}
    argalign_ray.grid("in.jsonl", "g", metrics=["entailment", length_error], **settings)
    (first,), (overlap,) = (read_csv(f"g/report/tables/table{n}.csv") for n in (3, 2))
    assert [first["Entailment"], first["Sufficiency"], overlap["Sufficiency"]] == [
        "100.0",
        "0.0",
        "100.0",
    ]
    assert [row["Sufficiency"] for row in read_csv("g/report/tables/table5.csv")] == ["100.0"] * 2

    monkeypatch.delattr(EntailmentMetric, "score_predictions")
    assert argalign_ray.grid("in.jsonl", "g", **settings).manifest["failures"] == {}
    (row,) = read_csv("g/report/tables/table2.csv")
    assert ("Entailment" in row, "length_error" in row) == (True, False)
    results = json.loads(cli("evaluate", "g", "--metric", "entailment", "--json").out)
    assert [result["sufficiency"] for result in results] == [0, 100]
    assert "sufficiency|verifier:" in results[0]["signature"]


def test_oracle_maximizes_a_model_metric(cli, scorer):
    write_jsonl(Path("in.jsonl"), [ROW])
    command = "oracle", "in.jsonl", "--model", "copy", "-k", 1, "--aligner", "rand", "--out", "o"
    outcome = cli(*command, "--metric", "bertscore-base")
    scores = scorer.score_outputs(TRIAL.premise, [[TRIAL.conclusion_text]] * 3)
    assert cli("export", "o").rows[0]["selected"]["oracle"] == [scores.index(max(scores))]
    assert f"{max(scores):.3f}" in outcome.out
    assert "bertscore|roberta-base" in outcome.out
    assert "metric was" in cli(*command).error_message


def test_oracle_minimizes_a_function_and_refuses_a_changed_one(tmp_path):
    def error(prediction, abstract):
        return length_error(prediction, abstract) + offset

    error.higher_is_better, offset = False, 0
    options = {"model": "copy", "k": 1, "aligners": ["rand", "overlap"], "metric": error}
    run = argalign_ray.oracle("sample:", tmp_path / "o", **options)
    expected = [min(error(text, item) for text in item.premise) for item in run.records()]
    assert [error(item.prediction, item) for item in run.records()] == expected
    argalign_ray.write_report(run)
    oracle, *aligners = read_csv(tmp_path / "o/report/tables/table5.csv")
    assert float(oracle["error"]) == pytest.approx(sum(expected) / len(expected))
    assert all(float(row["error"]) > float(oracle["error"]) for row in aligners)
    offset = 1
    with pytest.raises(UserError, match="metric_identity"):
        argalign_ray.oracle("sample:", tmp_path / "o", **options)
