"""The input files, models and external services that the manual's commands expect.

All data is synthetic. The models are tiny random ones of the same architectures.
"""

import csv
import gzip
import json
import shutil
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import transformers as hf
from huggingface_hub.constants import HF_HUB_CACHE

import argalign_ray
from argalign_ray.config.settings import ENTAILMENT_MODEL, PAPER_EMBEDDING_MODEL
from argalign_ray.irac.embeddings import RETRIEVAL_MODEL
from tests import tiny
from tests.corpus import articles
from tests.manual.pages import read_code_blocks
from tests.support import (
    LABELLED_CLAIMS,
    ROWS,
    TEXT,
    build_jats_article,
    build_pubmed_citation,
    read_csv,
    write_jsonl,
)

_CHAT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_MODELS = {
    "gpt2": ["openai-community/gpt2"],
    "t5": ["google-t5/t5-small", "google-t5/t5-large", "google/flan-t5-small"],
    "bart": ["facebook/bart-base", "facebook/bart-large"],
    "llama": ["huggyllama/llama-7b", _CHAT_MODEL],
    "deberta-v2": [ENTAILMENT_MODEL],
    "opt": ["facebook/galactica-6.7b"],
    "roberta": ["FacebookAI/roberta-base", "FacebookAI/roberta-large"],
    "mpnet": ["sentence-transformers/all-mpnet-base-v2"],
}
_ENCODER_SHAPE = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
# BERTScore reads RoBERTa's layer 17, and `argalign roles` needs at least 8 layers.
_ENCODER_LAYER_COUNTS = {"roberta": 17, "mpnet": 8}
_IRAC_OFFSETS = {"ref_irac_whaling.json": 0, "ref_irac_zoos.json": 10}


def build_hub_cache(directory):
    """Fill `directory` with a Hub cache that has a model for each name in the manual."""
    for model_type, names in _MODELS.items():
        for name in names:
            (refs := directory / f"models--{name.replace('/', '--')}/refs").mkdir(parents=True)
            (refs / "main").write_text(commit := "0" * 40)
            snapshot = refs.parent / "snapshots" / commit
            if layer_count := _ENCODER_LAYER_COUNTS.get(model_type):
                shape = _ENCODER_SHAPE | {"vocab_size": 1200, "num_hidden_layers": layer_count}
                config = hf.AutoConfig.for_model(model_type, **shape)
                hf.AutoModel.from_config(config).save_pretrained(snapshot)
                tokenizer = tiny.build_tokenizer("bart")
                tokenizer.cls_token, tokenizer.sep_token = tokenizer.bos_token, tokenizer.eos_token
                tokenizer.save_pretrained(snapshot)
            elif name == _CHAT_MODEL:
                tiny.save_model(model_type, snapshot, max_position_embeddings=4096)
                (snapshot / "chat_template.jinja").write_text("{{ messages[0].content }} Answer:")
            else:
                tiny.save_model(model_type, snapshot)
    # The bundled models pin commits of the real encoders, which therefore stay available.
    for name in (PAPER_EMBEDDING_MODEL, ENTAILMENT_MODEL):
        for snapshot in Path(HF_HUB_CACHE).glob(f"*--{name.split('/')[1]}/snapshots/*"):
            (directory / snapshot.relative_to(HF_HUB_CACHE)).symlink_to(snapshot)
    repository = f"models--{RETRIEVAL_MODEL.replace('/', '--')}"
    (directory / repository).symlink_to(Path(HF_HUB_CACHE, repository))
    return directory


def _build_released_file(name):
    if name.startswith("ref_irac"):
        pairs = argalign_ray.read_reasonings("sample:").pairs
        pairs = pairs[_IRAC_OFFSETS[name] :][:10] if name in _IRAC_OFFSETS else []
        entries = {f"{pair.claim}, {pair.premise}": [*map(str, pair.reasonings)] for pair in pairs}
        return json.dumps(entries)
    split = name.split("-")[3].replace("dev", "validation")
    rows = [
        {"pubmed_id": f"9000{index:03}", "premise": row["premise"], "conclusion": row["conclusion"]}
        for index, row in enumerate(ROWS)
        if row["split"] == split
    ]
    return "".join(json.dumps(row) + "\n" for row in rows[:6])


class ServiceHandler(BaseHTTPRequestHandler):
    """Mocks GitHub, PubMed Central's bucket, E-utilities and an OpenAI chat endpoint."""

    def _send_text(self, text):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        url = urlsplit(self.path)
        name = url.path.rpartition("/")[2]
        if not name:
            self._send_text(f"<Prefix>{dict(parse_qsl(url.query))['prefix']}1/</Prefix>")
        elif name.endswith(".xml"):
            self._send_text(build_jats_article(name[3:].partition(".")[0]))
        else:
            self._send_text("{}" if "/metadata/" in self.path else _build_released_file(name))

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"message": {"content": "It helps."}, "finish_reason": "stop"}
        search_result = {"count": "2", "idlist": ["7", "8"]}
        self._send_text(json.dumps({"choices": [choice], "esearchresult": search_result}))


def _write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _write_articles(directory):
    directory.mkdir()
    for index in range(len(ROWS)):
        article = build_jats_article(100 + index, row_index=index).replace("Results", "Methods")
        (directory / f"{index}.xml").write_text(article)


def _write_article_archive(path):
    _write_articles(directory := path.with_name("trials"))
    shutil.make_archive(directory, "gztar", directory)


def _write_brat_annotations(directory):
    directory.mkdir()
    for index, row in enumerate(ROWS[:3]):
        text = " ".join(row["premise"] + row["conclusion"])
        spans = {"T1\tPremise": row["premise"][-2 + index % 2], "T2\tClaim": row["conclusion"][0]}
        lines = [
            f"{label} {text.index(span)} {text.index(span) + len(span)}\t{span}\n"
            for label, span in spans.items()
        ]
        (directory / f"{index}.txt").write_text(text)
        (directory / f"{index}.ann").write_text("".join(lines) + "R1\tSupport Arg1:T1 Arg2:T2\n")


def _write_pubmedqa(path):
    entries = {
        str(9100000 + index): {
            "CONTEXTS": [" ".join(row["premise"][:4]), " ".join(row["premise"][4:])],
            "LABELS": ["METHODS", "RESULTS"],
            "LONG_ANSWER": " ".join(row["conclusion"]),
        }
        for index, row in enumerate(ROWS[:24])
    }
    path.write_text(json.dumps(entries))


def _write_quiz_answers(path):
    rows = [
        {"task": entry["task"], "worker": f"w{number}", "answer": entry["key"]}
        for entry in json.loads((path.parent / "bags/quiz-key.json").read_text())
        for number in range(1, 9)
    ]
    _write_csv(path, rows)


def _make_answer_writer(form_directory, worker_numbers, **answers):
    def write_answers(path):
        rows = [
            {"task": row["task"], "worker": f"w{number}", **answers}
            for row in read_csv(path.parent / form_directory / "tasks.csv")
            for number in worker_numbers
        ]
        _write_csv(path, rows) if path.suffix == ".csv" else path.write_text(json.dumps(rows))

    return write_answers


def _write_predictions(path):
    abstracts = argalign_ray.read(path.parent / "corpus")
    _write_csv(path, [{"id": abstract.id, "prediction": "It helps."} for abstract in abstracts])


def _write_documented_reasonings(path):
    path.write_text(next(text for language, text in read_code_blocks("irac") if language == "csv"))


_TRANSCRIPT_INPUT = (
    "We randomly assigned 80 older adults to stretching or usual care."
    " The primary outcome, night cramps, did not differ between the groups (p = 0.41)."
    " Sleep quality was better with stretching (p = 0.02)."
    " Stretching reduces night cramps. Larger trials are needed."
)
_REASONING = {"feasible": "yes", "first": "causes", "knowledge": "a cleaner sea"}
_REASONING |= {"second": "suppresses", "outcome": "turtles choking"}
_APPROVAL = dict.fromkeys(("logical", "implicit", "keywords"), "yes")
_PREMISES = ("Turtles choke on bags.", "Bags block drains.", "Bags use up oil.")
_ARGUMENTS = [{"argument": text, "topic": "We should ban plastic bags"} for text in _PREMISES]
INPUT_WRITERS = {
    "abstract.txt": lambda path: path.write_text(TEXT),
    "cramps.txt": lambda path: path.write_text(_TRANSCRIPT_INPUT),
    "paper.pdf": lambda path: path.write_bytes(articles.PDF),
    "claims.jsonl": lambda path: write_jsonl(path, LABELLED_CLAIMS),
    "articles/": _write_articles,
    "trials.tar.gz": _write_article_archive,
    "pubmed26n0001.xml.gz": lambda path: path.write_bytes(
        gzip.compress(build_pubmed_citation(5).encode())
    ),
    "export.csv": lambda path: _write_csv(path, [{"Abstract": TEXT, "Year": 2022}]),
    "ids.txt": lambda path: path.write_text("PMC7\nPMC8\n"),
    "ori_pqal.json": _write_pubmedqa,
    "abstrct/": _write_brat_annotations,
    "theirs.csv": _write_predictions,
    "arguments.csv": lambda path: _write_csv(path, _ARGUMENTS),
    "bags.csv": _write_documented_reasonings,
    "quiz-answers.csv": _write_quiz_answers,
    "written.json": _make_answer_writer("bags/phase1", range(1, 6), **_REASONING),
    "judged.json": _make_answer_writer("bags/phase2", range(6, 9), **_APPROVAL),
    "judged.csv": _make_answer_writer("check/phase2", range(6, 9), **_APPROVAL),
}
"""By file name, the function that writes an input when a command or a Python block names it."""
