"""The Python API. Keyword arguments are the commands' settings and hardware options.

An `Inputs` argument is a path or address, a `Run`, a list of rows, a pandas DataFrame, an Arrow
table, a Hugging Face Dataset or a Ray Dataset, or a list of those.
"""

from argalign_ray.api.alignment import agreement, align, align_corpus, train_roles
from argalign_ray.api.generation import evaluate, generate, grid, oracle, train, write_report
from argalign_ray.api.inputs import build_corpus, read
from argalign_ray.api.reasoning import explain, read_reasonings, train_reasoner
from argalign_ray.api.verification import train_verifier, verify, verify_corpus
from argalign_ray.pipelines.agreement import Agreement
from argalign_ray.pipelines.evaluate import Evaluation
from argalign_ray.pipelines.irac.explainers import Explanation
from argalign_ray.storage.run import Run

__all__ = [
    "Agreement",
    "Evaluation",
    "Explanation",
    "Run",
    "agreement",
    "align",
    "align_corpus",
    "build_corpus",
    "evaluate",
    "explain",
    "generate",
    "grid",
    "oracle",
    "read",
    "read_reasonings",
    "train",
    "train_reasoner",
    "train_roles",
    "train_verifier",
    "verify",
    "verify_corpus",
    "write_report",
]
