"""Requests, their limits, and responses. The class names are public, as OpenAPI components."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from argalign_ray.config.grids import Method
from argalign_ray.config.settings import Seed
from argalign_ray.irac.reasoning import MAX_TEXT_LENGTH, Reasoning
from argalign_ray.pipelines.irac.explainers import Source
from argalign_ray.records import Claim

FILE_ROUTE = "/v1/verify/file"
MAX_BODY_BYTES = 2_000_000
MAX_FILE_BYTES, MAX_FILE_RECORDS = 30_000_000, 200
MAX_ITEMS = 64
MAX_SENTENCES = 100
MAX_CHARACTERS = 20_000
MAX_CANDIDATES = 16
LIMITS = {
    "body_bytes": MAX_BODY_BYTES,
    "file_bytes": MAX_FILE_BYTES,
    "file_records": MAX_FILE_RECORDS,
    "items": MAX_ITEMS,
    "sentences": MAX_SENTENCES,
    "characters": MAX_CHARACTERS,
    "candidates": MAX_CANDIDATES,
}

Name = Annotated[str, Field(max_length=200)]
Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]
Sentences = Annotated[list[Text], Field(max_length=MAX_SENTENCES)] | Text


class Item(BaseModel):
    model_config = ConfigDict(extra="forbid")


class AlignItem(Item):
    """Give `abstract`, or else `premise` and `conclusion`."""

    abstract: Text | None = None
    premise: Sentences | None = Field(None, description="Sentences, or text to be split.")
    conclusion: Sentences | None = Field(
        None, description="With `abstract`, it replaces that text's."
    )
    id: Name | int | None = Field(None, description="Returned in the result, and seeds rand.")
    aligners: list[Name] | None = Field(None, min_length=1, max_length=16)
    k: int | None = Field(None, ge=1, le=MAX_SENTENCES, description="Sentences to select.")
    seed: Seed | None = None

    @model_validator(mode="after")
    def _validate_form(self) -> Self:
        is_split = self.premise is not None
        if is_split == (self.abstract is not None) or (is_split and self.conclusion is None):
            raise ValueError("give either abstract, or premise and conclusion")
        return self


class VerifyItem(Item):
    """Give `abstract` or `premise`. Without `claims`, the conclusion is checked."""

    abstract: Text | None = None
    premise: Sentences | None = Field(None, description="Sentences, or text to be split.")
    conclusion: Sentences | None = Field(
        None, description="With `abstract`, it replaces that text's."
    )
    claims: Sentences | None = Field(None, description="One claim, or a list.")
    body: list[str] | str | None = Field(
        None, description="The full text to check against: paragraphs, with Markdown headings."
    )
    id: Name | int | None = Field(None, description="Returned in the result.")

    @model_validator(mode="after")
    def _validate_form(self) -> Self:
        if (self.premise is None) == (self.abstract is None):
            raise ValueError("give either abstract or premise")
        return self


class SufficiencyItem(AlignItem):
    """Give `abstract`, or else `premise` and `conclusion`."""

    model: Name | None = Field(None, description="Needed if the server has several.")


class ConcludeItem(Item):
    premise: Sentences
    selected: list[int] | None = Field(
        None, min_length=1, max_length=MAX_SENTENCES, description="Zero-based; all by default."
    )
    model: Name | None = Field(None, description="Needed if the server has several.")


class ReasonItem(Item):
    claim: str = Field(max_length=MAX_TEXT_LENGTH)
    premise: str = Field(max_length=MAX_TEXT_LENGTH)
    candidates: int = Field(1, ge=1, le=MAX_CANDIDATES)
    method: Method = "plain"
    model: Name | None = Field(None, description="Needed if the server has several.")


class Refusal(BaseModel):
    error: str


class Aligned(BaseModel):
    """The fields of `argalign export`."""

    model_config = ConfigDict(extra="allow")

    id: str
    premise: list[str]
    conclusion: list[str]
    scores: dict[str, list[float]]
    selected: dict[str, list[int]]
    inferred: bool = Field(description="Whether a model found the conclusion.")
    confidence: float | None


class Verified(BaseModel):
    """The fields of `argalign export`."""

    model_config = ConfigDict(extra="allow")

    id: str
    premise: list[str]
    conclusion: list[str]
    overstated: bool = Field(description="Whether a finding is flagged or is not supported.")
    claims: list[Claim]
    inferred: bool = Field(description="Whether a model found the conclusion.")
    confidence: float | None


class Skipped(BaseModel):
    """A record of a file that was not used."""

    id: str
    title: str | None
    error: str


class Concluded(BaseModel):
    model: str
    prediction: str
    cut: list[str] = Field(
        description="source or prediction: it ran into a limit. characters: some were unreadable."
    )


class Rebuilt(BaseModel):
    """Each further metric of the server adds a field."""

    model_config = ConfigDict(extra="allow")

    prediction: str
    cut: list[str]
    rouge1: float
    rouge2: float
    rougeL: float


class Judged(Aligned):
    model: str
    trained_on: bool = Field(description="If so, the scores are too high.")
    predictions: dict[str, Rebuilt]


class Chain(BaseModel):
    text: str
    reasoning: Reasoning | None = Field(description="null if the text does not parse.")
    cut: list[str]
    source: Source | None = Field(description="From retrieval, what the knowledge was written for.")


class Reasoned(BaseModel):
    model: str
    explanations: list[Chain]


class Offer(BaseModel):
    aligners: list[str]
    descriptions: dict[str, str] = Field(description="One line about each built-in aligner.")
    metrics: list[str]
    lower_is_better: list[str]
    models: list[dict[str, Any]]
    limits: dict[str, int]
    verifier: dict[str, Any] | None = Field(
        description="Its `validation` metrics, and a `caveat` to show beside its verdicts."
    )
