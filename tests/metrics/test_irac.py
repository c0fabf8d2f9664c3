import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from argalign_ray.metrics import bleu
from argalign_ray.metrics.agreement import compute_krippendorff_alpha

texts = st.lists(st.sampled_from(["a", "B", "b", "cat,", "dog."]), max_size=7).map(" ".join)
items = st.tuples(texts, st.lists(texts.filter(bool), min_size=1, max_size=4))


@given(st.lists(items, min_size=1, max_size=8))
def test_bleu_matches_sacrebleu(corpus):
    outputs, references = zip(*corpus, strict=True)
    streams = [[row[i] if i < len(row) else None for row in references] for i in range(4)]
    metrics = (
        sacrebleu.BLEU(lowercase=True, smooth_method="none", max_ngram_order=n) for n in (1, 2)
    )
    expected = [metric.corpus_score(outputs, streams).score / 100 for metric in metrics]
    assert bleu.compute_bleu(bleu.count_ngrams(outputs, references).sum(axis=0)) == pytest.approx(
        expected, abs=1e-9
    )


def test_alpha_matches_krippendorffs_worked_example():
    """From "Computing Krippendorff's Alpha-Reliability" (2011); "." is a missing label."""
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    units = [[label for label in unit if label != "."] for unit in zip(*observers, strict=True)]
    assert compute_krippendorff_alpha(units) == pytest.approx(0.743, abs=0.0005)
    assert compute_krippendorff_alpha([["yes", "yes"], ["no"]]) is None
