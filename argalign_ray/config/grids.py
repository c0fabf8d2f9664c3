"""The settings of both papers' grids."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from argalign_ray.config.settings import (
    AlignerModelSettings,
    Seed,
    Settings,
    SubsetSearchSettings,
    UniqueList,
    validate_directory_name,
)


class GridGenerator(Settings):
    """One row of a grid's table. docs/grids.md describes each setting."""

    model: str | None = None
    preset: str | None = None
    train: dict[str, Any] = {}
    search: dict[str, Any] = {}
    generate: dict[str, Any] = {}
    without: UniqueList[str] = []

    @property
    def is_trained(self) -> bool:
        return bool(self.preset or self.train or self.search)


class GridOracle(SubsetSearchSettings):
    generators: UniqueList[str] = Field(min_length=1)
    abstracts: int | None = Field(None, ge=1)


class GridSettings(AlignerModelSettings):
    inputs: UniqueList[str] = []
    generators: dict[str, GridGenerator] = {}
    aligners: UniqueList[str] = Field(["npmi", "nppl", "csim", "overlap", "rand"], min_length=1)
    seeds: UniqueList[Seed] = Field([0], min_length=1)
    model_per_aligner: bool = False
    workers_per_model: int = Field(1, ge=1)
    oracle: GridOracle | None = None
    metrics: UniqueList[Any] = Field([], exclude=True)
    scheduler: Literal["asha", "median"] | None = None

    @model_validator(mode="after")
    def _validate_generators(self) -> Self:
        for name in (*self.generators, *self.aligners):
            validate_directory_name(name)
        for name, generator in self.generators.items():
            if not (generator.model or generator.is_trained):
                raise ValueError(f"the generator {name} needs a preset to train, or a model")
        return self


References = Literal["all", "one"]
Method = Literal["plain", "consensus", "neighbours"]


class TrainingRecipe(Settings):
    """The training settings of one model of an IRAC grid."""

    preset: str = "irac-bart-base"
    train: dict[str, Any] = {}
    references: References = "all"


class InDomainRecipe(TrainingRecipe):
    start: Literal["pretrained", "out-of-domain"] = "pretrained"


class ChatSystem(Settings):
    """A chat model in an IRAC grid."""

    model: str
    examples: Literal["in-domain", "out-of-domain"] = "out-of-domain"
    max_tokens: int | None = Field(None, ge=1)
    trust_remote_code: bool = False


class IracGridSettings(Settings):
    """docs/irac.md describes each setting."""

    task: Literal["irac"] = "irac"
    inputs: UniqueList[str] = []
    topics: UniqueList[str] = []
    folds: int = Field(5, ge=2)
    seed: Seed = 0
    validation_share: float = Field(0.1, gt=0, lt=0.5)
    out_of_domain: TrainingRecipe | None = TrainingRecipe()
    in_domain: dict[str, InDomainRecipe | None] = {}
    chat: dict[str, ChatSystem | None] = {}
    candidates: int = Field(8, ge=2, le=64)
    bertscore: Literal["roberta-large", "roberta-base"] | None = "roberta-large"
    entailment: bool = True
    keep_models: bool = False

    @model_validator(mode="after")
    def _validate_recipes(self) -> Self:
        for name in self.chat:
            validate_directory_name(name)
            if name in (*self.in_domain, "out-of-domain"):
                raise ValueError(f"chat.{name} has the name of a recipe; choose another")
        for name, recipe in self.in_domain.items():
            validate_directory_name(name)
            if recipe and recipe.start == "out-of-domain" and not self.out_of_domain:
                raise ValueError(f"{name} starts from the out-of-domain model; set out_of_domain")
        return self
