"""Baseline implementations, with which argalign's results and rates are compared."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
import transformers as hf

from argalign_ray.records import Abstract, Example, Record
from argalign_ray.storage.parquet import iterate_batches

ScoreTable = dict[str, list[float]]
"""One score for each premise sentence, by aligner name. Larger is better."""
Scorer = Callable[[Sequence[Abstract]], list[ScoreTable]]
Decoder = Callable[[Sequence[str]], list[str]]
_PADDING = {"padding": True, "truncation": True, "return_tensors": "pt"}


def select_top_indices(scores: Sequence[float], k: int = 5) -> list[int]:
    """A pure-Python reference for `select_top_k`."""
    return sorted(sorted(range(len(scores)), key=lambda index: -scores[index])[:k])


def list_selections(records: Iterable[Record]) -> list[object]:
    return [getattr(record, "selected", None) for record in records]


def count_equal_selections(tables: Sequence[ScoreTable], aligned: Sequence[Any]) -> int:
    """Compare only the aligners in `tables`: an abstract also keeps its stored selections."""
    return sum(
        bool(table)
        and all(
            select_top_indices(scores) == abstract.selected[name] for name, scores in table.items()
        )
        for table, abstract in zip(tables, aligned, strict=False)
    )


@torch.inference_mode()
def compute_log_probability(model: Any, tokenizer: Any, text: str) -> float:
    """Score one text in float32, without argalign's kernels."""
    token_ids = torch.tensor([tokenizer(text)["input_ids"]], device=model.device)
    log_probabilities = model(token_ids).logits[0, :-1].float().log_softmax(dim=-1)
    return float(log_probabilities.gather(1, token_ids[0, 1:, None]).double().sum())


def compute_paper_scores(score_text: Callable[[str], float], abstract: Abstract) -> ScoreTable:
    """Return npmi, and the joint log-probability per word, which ranks as nppl does."""
    conclusion = score_text(abstract.conclusion_text)
    table: ScoreTable = {"npmi": [], "nppl": []}
    for sentence in abstract.premise:
        joint = score_text(text := f"{abstract.conclusion_text} {sentence}")
        table["npmi"].append((joint - conclusion - score_text(sentence)) / -joint)
        table["nppl"].append(joint / len(text.split(" ")))
    return table


def build_scorer(score_texts: Callable[[list[str]], list[float]]) -> Scorer:
    """Return an npmi and nppl scorer that passes all distinct texts to `score_texts` at once."""

    def score_abstracts(abstracts: Sequence[Abstract]) -> list[ScoreTable]:
        distinct: set[str] = set()
        for abstract in abstracts:
            joint_texts = (f"{abstract.conclusion_text} {text}" for text in abstract.premise)
            distinct.update([abstract.conclusion_text], abstract.premise, joint_texts)
        texts = sorted(distinct, key=len)
        totals = dict(zip(texts, score_texts(texts), strict=True))
        return [compute_paper_scores(totals.__getitem__, item) for item in abstracts]

    return score_abstracts


def load_sorted_batch_scorer(model_name: str, device: str, dtype: str) -> Scorer:
    """transformers on padded batches sorted by length. Its selections are exact in float32 only."""
    tokenizer = hf.AutoTokenizer.from_pretrained(model_name)
    tokenizer.pad_token = tokenizer.eos_token
    model = hf.AutoModelForCausalLM.from_pretrained(model_name, dtype=dtype).to(device)

    @torch.inference_mode()
    def score_texts(texts: list[str]) -> list[float]:
        totals = []
        for batch_texts in iterate_batches(texts, 128 if device == "cuda" else 16):
            batch = tokenizer(batch_texts, padding=True, return_tensors="pt").to(device)
            steps = model(**batch, use_cache=False).logits.log_softmax(dim=-1)[:, :-1]
            targets = steps.gather(2, batch.input_ids[:, 1:, None])[..., 0].double()
            totals += (targets * batch.attention_mask[:, 1:]).sum(dim=1).tolist()
        return totals

    return build_scorer(score_texts)


def load_encode_scorer(model_name: str, device: str) -> Scorer:
    """`SentenceTransformer.encode` with its defaults, on all texts in one call."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(model_name, device=device)
    model.max_seq_length = 512

    def score_abstracts(abstracts: Sequence[Abstract]) -> list[ScoreTable]:
        texts = [text for item in abstracts for text in (item.conclusion_text, *item.premise)]
        vectors = dict(zip(texts, model.encode(texts, normalize_embeddings=True), strict=True))
        return [
            {"csim": [float(vectors[text] @ vectors[row.conclusion_text]) for text in row.premise]}
            for row in abstracts
        ]

    return score_abstracts


def load_generate_decoder(model_directory: str, device: str) -> Decoder:
    """transformers' `generate` on a trained T5 model, in batches of 10."""
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(model_directory).to(device)
    tokenizer = hf.AutoTokenizer.from_pretrained(model_directory)

    def decode_sources(sources: Sequence[str]) -> list[str]:
        outputs = []
        for texts in iterate_batches((f"summarize: {source}" for source in sources), 10):
            outputs += model.generate(**tokenizer(texts, **_PADDING).to(device)).tolist()
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return [tokenizer.decode(token_ids, **options).strip() for token_ids in outputs]

    return decode_sources


def iterate_authors_batches(
    tokenizer: Any, examples: Sequence[Example], prompt: str, device: Any
) -> Iterator[Any]:
    """Yield unsorted batches of two, as the authors' training script does."""
    for pair in iterate_batches(examples, 2):
        sources = [prompt.format(premise=example.source) for example in pair]
        batch = tokenizer(sources, text_target=[example.target for example in pair], **_PADDING)
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        yield batch.to(device)


def run_authors_epoch(
    model: Any, tokenizer: Any, examples: Sequence[Example], prompt: str, learning_rate: float
) -> None:
    """Train `model` in float32 with the authors' loop: AdamW, and a linear schedule."""
    step_count = len(examples) // 2
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=0)
    schedule = hf.get_linear_schedule_with_warmup(optimizer, step_count // 10, step_count)
    model.train()
    for batch in iterate_authors_batches(tokenizer, examples, prompt, model.device):
        model(**batch).loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
