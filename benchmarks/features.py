"""The input of each feature, and its invocation through each interface and in its peer.

The text is from PubMedQA, AbstRCT and IRAC. No optimization was tuned on the first two.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, cycle, islice
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import argalign_ray
from benchmarks.measure import require_path, write_abstracts
from tests.support import write_jsonl


def write_pubmed_file(path, options, count, first_pmid=1):
    """Write `count` PubMed XML records by cycling through PubMedQA, each with a new PMID."""
    source, texts = require_path(options.data / "pubmedqa/ori_pqal.json"), []
    for entry in json.loads(source.read_bytes()).values():
        labels = map(quoteattr, [*entry["LABELS"], "CONCLUSIONS"])
        sections = map(escape, [*entry["CONTEXTS"], entry["LONG_ANSWER"]])
        template = "<AbstractText Label={}>{}</AbstractText>"
        texts.append("".join(map(template.format, labels, sections, strict=True)))
    with path.open("w") as file:
        file.write("<PubmedArticleSet>")
        for pmid, text in enumerate(islice(cycle(texts), 1, count + 1), first_pmid):
            file.write(
                f"<PubmedArticle><MedlineCitation><PMID>{pmid}</PMID><Article><Journal>"
                "<JournalIssue><PubDate><Year>2020</Year></PubDate></JournalIssue></Journal>"
                f"<Abstract>{text}</Abstract></Article></MedlineCitation></PubmedArticle>\n"
            )
        file.write("</PubmedArticleSet>")
    return path


def _write_xml(directory, options, count):
    return write_pubmed_file(directory / "in.xml", options, count)


def _write_abstracts(directory, options, count, sizes=range(6, 99)):
    records = argalign_ray.read(_write_xml(directory, options, 1000))
    usable = [record for record in records if len(getattr(record, "premise", ())) in sizes]
    return write_abstracts(directory / "in.jsonl", islice(cycle(usable), count))


def _write_predictions(directory, options, count, k=5):
    source, output = _write_abstracts(directory, options, count), directory / "run"
    return argalign_ray.generate(source, output, model="copy", aligner="rand", k=k).location.path


def _write_brat_files(directory, options, count):
    texts = sorted(require_path(options.data / "abstrct").rglob("*.txt"))[1:]
    (directory / "brat").mkdir()
    for text in texts[:count]:
        for file in (text, text.with_suffix(".ann")):
            file.copy_into(directory / "brat")
    return directory / "brat"


def _write_pairs(directory, options, count):
    pairs = argalign_ray.read_reasonings(require_path(options.data / "irac")).pairs[:count]
    rows = [
        {"claim": pair.claim, "premise": pair.premise, "reasoning": str(pair.reasonings[0])}
        for pair in pairs
    ]
    return write_jsonl(directory / "in.jsonl", rows)


def _explain_pairs(source, output, models, **resources):
    for pair in argalign_ray.read_reasonings(source).pairs:
        argalign_ray.explain(pair.claim, pair.premise, model=models["irac"], **resources)


def _retrieve_reasonings(source, output, models, **resources):
    for pair in argalign_ray.read_reasonings(source).pairs:
        premise = f"Clearly, {pair.premise}"  # An equal premise would only be looked up.
        argalign_ray.explain(
            pair.claim, premise, model=f"retrieval:{models['corpus']}", **resources
        )


def _run_bertscore_peer(source, models, device):
    import bert_score

    records = list(argalign_ray.Run.open(source).records())
    scorer = bert_score.BERTScorer("FacebookAI/roberta-large", 17, device=device)
    scorer.score([item.prediction for item in records], [item.conclusion_text for item in records])


def _define_metric_feature(name, peer=None):
    def call_api(source, output, models, **resources):
        argalign_ray.evaluate(source, metrics=name, **resources)

    write_input = partial(_write_predictions, k=2)
    return Feature(write_input, 10, f"evaluate {{source}} --metric {name}", call_api, peer=peer)


def _run_scoring_peer(source, models, device):
    from benchmarks.ctranslate2_scorer import load_ctranslate2_scorer

    scorer = load_ctranslate2_scorer(Path(models["gpt2"]), device)
    return scorer(list(argalign_ray.read(source)))


def _run_entailment_peer(source, models, device):
    from benchmarks.verification import load_cross_encoder

    load_cross_encoder(device)(list(argalign_ray.read(source)))


def _run_decoding_peer(source, models, device, list_subsets=lambda count: [range(5)]):
    from argalign_ray.config.settings import GAP_TOKEN
    from argalign_ray.generators.prompts import format_premise
    from argalign_ray.selftest.peers import load_generate_decoder

    sources = [
        format_premise(abstract.premise, indices, "any", GAP_TOKEN)
        for abstract in argalign_ray.read(source)
        for indices in list_subsets(len(abstract.premise))
    ]
    load_generate_decoder(models["t5"], device)(sources)


def _run_oracle_peer(source, models, device):
    _run_decoding_peer(source, models, device, lambda count: combinations(range(count), 5))


def _run_training_peer(source, models, device):
    from benchmarks.generators import measure_authors_loop

    abstracts = list(argalign_ray.read(source))
    validation_count = len(abstracts) // 10
    measure_authors_loop(abstracts[validation_count:], abstracts[:validation_count], device)


def _write_selections(directory, options, count):
    rows = map(json.loads, _write_abstracts(directory, options, count).read_text().splitlines())
    selection = {"selected": {"lead": [*range(5)]}}
    return write_jsonl(directory / "in.jsonl", [row | selection for row in rows])


@dataclass(frozen=True)
class Feature:
    write_input: Callable
    typical_size: int
    command: str
    """`{source}`, `{out}` and the model names are placeholders."""
    python: Callable | None = None
    runs_as_job: bool = False
    http: tuple = ()
    """A route, and a function that converts an input row to a request item."""
    peer: Callable | None = None
    min_size: int = 1
    uses_device: bool = True


def _bind_api_function(name, model=None, **settings):
    def call_api(source, output, models, **resources):
        model_options = {"model": models[model]} if model else {}
        getattr(argalign_ray, name)(source, output, **model_options, **settings, **resources)

    return call_api


def _define_aligner_feature(name, peer=None):
    def build_item(row):
        return {"premise": row["premise"], "conclusion": row["conclusion"], "aligners": [name]}

    command = f"align {{source}} --aligner {name} --out {{out}}"
    call_api = _bind_api_function("align_corpus", aligners=name)
    return Feature(_write_abstracts, 10, command, call_api, True, ("align", build_item), peer)


def _build_conclude_item(row):
    return {"premise": row["premise"], "selected": row["selected"]["lead"]}


def _compute_agreement(source, output, models, **resources):
    return argalign_ray.agreement(source, aligners="support", **resources)


_GRID = {"generators": {"copy": {"model": "copy"}}, "aligners": ["overlap", "rand"]}
FEATURES = {
    "corpus": Feature(
        _write_xml,
        2000,
        "corpus {source} --out {out}",
        _bind_api_function("build_corpus"),
        runs_as_job=True,
        uses_device=False,
    ),
    "verify": Feature(
        _write_abstracts,
        10,
        "verify {source} --out {out}",
        _bind_api_function("verify_corpus"),
        runs_as_job=True,
        http=("verify", lambda row: {"premise": row["premise"], "conclusion": row["conclusion"]}),
        peer=_run_entailment_peer,
    ),
    "npmi": _define_aligner_feature("npmi", _run_scoring_peer),
    "support": _define_aligner_feature("support"),
    "train": Feature(
        _write_abstracts,
        10,
        "train {source} --preset t5-small --out {out}",
        _bind_api_function("train", preset="t5-small"),
        runs_as_job=True,
        peer=_run_training_peer,
        min_size=2,
    ),
    "generate": Feature(
        _write_selections,
        20,
        "generate {source} --model {t5} --out {out}",
        _bind_api_function("generate", "t5"),
        runs_as_job=True,
        http=("conclude", _build_conclude_item),
        peer=_run_decoding_peer,
    ),
    "oracle": Feature(
        partial(_write_abstracts, sizes=[6]),
        3,
        "oracle {source} --model {t5} --aligner rand --out {out}",
        _bind_api_function("oracle", "t5", aligners="rand"),
        runs_as_job=True,
        peer=_run_oracle_peer,
    ),
    "grid": Feature(
        _write_abstracts,
        200,
        "grid {source} --set generators.copy.model=copy"
        " --aligner overlap --aligner rand --out {out}",
        _bind_api_function("grid", **_GRID),
        runs_as_job=True,
    ),
    "evaluate": Feature(
        _write_predictions,
        200,
        "evaluate {source}",
        lambda source, *_: argalign_ray.evaluate(source),
        uses_device=False,
    ),
    "bertscore": _define_metric_feature("bertscore", _run_bertscore_peer),
    "entailment": _define_metric_feature("entailment"),
    "report": Feature(
        _write_predictions,
        200,
        "report {source} --out {out}",
        lambda source, output, _: argalign_ray.write_report(source, output),
        uses_device=False,
    ),
    "export": Feature(_write_predictions, 2000, "export {source}", uses_device=False),
    "agreement": Feature(
        _write_brat_files, 4, "agreement {source} --aligner support", _compute_agreement
    ),
    "roles": Feature(
        _write_xml, 20, "roles {source} --out {out}", _bind_api_function("train_roles"), min_size=20
    ),
    "irac-train": Feature(
        _write_pairs,
        4,
        "irac train {source} --set epochs=1 --out {out}",
        _bind_api_function("train_reasoner", epochs=1),
        min_size=2,
    ),
    "irac-explain": Feature(
        _write_pairs,
        2,
        "irac explain --model {irac} {claim} {premise}",
        _explain_pairs,
        http=("reason", lambda row: {"claim": row["claim"], "premise": row["premise"]}),
    ),
    "irac-retrieve": Feature(
        _write_pairs,
        2,
        "irac explain --model retrieval:{corpus} {claim} {premise}",
        _retrieve_reasonings,
    ),
}
