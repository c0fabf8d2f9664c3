"""Options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_INPUT_HELP = "Files, directories, remote addresses or run directories; - is standard input, and"
_IRAC_HELP = "IRAC's released files, CSV or JSON Lines, or directories of them; sample: is bundled."
_K_HELP = "Sentences to select; 5 by default."
_METRIC_HELP = "Beside ROUGE: bertscore, entailment or MODULE:FUNCTION; repeatable."
_UPDATE_HELP = "Update --out to this input, computing only new and changed records."
_SET_HELP = "Change one setting; repeatable."

Inputs = Annotated[
    list[str], Argument(metavar="INPUT...", help=f"{_INPUT_HELP} sample: is the bundled sample.")
]
Reasonings = Annotated[list[str], Argument(metavar="INPUT...", help=_IRAC_HELP)]
Directory = Annotated[str, Argument(metavar="DIR", help="A run directory.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Out = Annotated[str, Option(metavar="DIR", help="The run directory. The same command resumes it.")]
Update = Annotated[bool, Option("--update", help=_UPDATE_HELP)]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Stop after N abstracts.")]
K = Annotated[int | None, Option("--k", "-k", metavar="N", help=_K_HELP)]
Seed = Annotated[int | None, Option(metavar="N", help="The random seed; 0 by default.")]
Split = Annotated[str | None, Option(metavar="NAME", help="train, validation, test or all.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="Settings as a YAML file.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help=_SET_HELP)]
Metrics = Annotated[list[str] | None, Option(metavar="NAME", help=_METRIC_HELP)]
Resources = Any
"""The `ResourceSettings` from `add_hardware_options`. Importing that class would slow `--help`."""

_HARDWARE_OPTIONS = {
    "workers": (int, "N", "Ray workers; 0 works in this process. By default, as many as fit."),
    "gpus_per_worker": (float, "SHARE", "0.5 puts two workers on each GPU."),
    "device": (str, "NAME", "auto, cpu or cuda."),
    "precision": (str, "NAME", "auto, float32 or bfloat16."),
    "batch_tokens": (int, "N", "Tokens in a batch."),
}


def add_hardware_options(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace a command's `resources` parameter with these hardware options, or with all."""

    def decorate_command(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run_command(**arguments: Any) -> None:
            from argalign_ray.config.settings import ResourceSettings

            hardware = {name: arguments.pop(name, None) for name in _HARDWARE_OPTIONS}
            command(resources=load_settings(ResourceSettings, **hardware), **arguments)

        parameters = dict(inspect.signature(command).parameters)
        template = parameters.pop("resources").replace(default=None)
        for name in names or _HARDWARE_OPTIONS:
            value_type, metavar, text = _HARDWARE_OPTIONS[name]
            option = Option(metavar=metavar, help=text, rich_help_panel="Hardware")
            annotation: Any = Annotated[value_type | None, option]
            parameters[name] = template.replace(name=name, annotation=annotation)
        run_command.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
        run_command.__annotations__ = {name: item.annotation for name, item in parameters.items()}
        return run_command

    return decorate_command


def load_settings(settings_class: Any, *sources: Any, **options: Any) -> Any:
    """Build settings from the arguments of `load_layers`."""
    from argalign_ray.config.loading import build_settings, load_layers

    return build_settings(settings_class, *load_layers(*sources, **options))
