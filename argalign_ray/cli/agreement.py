import json
import logging
from typing import Annotated

from typer import Argument, Option

from argalign_ray.cli import options

_DIRECTORY_HELP = "Directories of brat's .txt and .ann files."
_ALIGNER_HELP = "Repeatable; support, npmi, csim and overlap by default."
_OUT_HELP = "Keep the scores and a report in this run directory."


@options.add_hardware_options("device")
def measure_agreement(
    directories: Annotated[list[str], Argument(metavar="DIR...", help=_DIRECTORY_HELP)],
    resources: options.Resources,
    aligner: Annotated[list[str] | None, Option(metavar="NAME", help=_ALIGNER_HELP)] = None,
    out: Annotated[str | None, Option(metavar="DIR", help=_OUT_HELP)] = None,
    as_json: options.Json = False,
    overrides: options.Overrides = None,
) -> None:
    """Score aligners against support links that people have labelled."""
    from argalign_ray.cli.output.scores import show_agreement
    from argalign_ray.config.settings import AlignSettings
    from argalign_ray.pipelines.agreement import DEFAULT_ALIGNERS, evaluate_agreement
    from argalign_ray.records import convert_to_json

    aligners = aligner or DEFAULT_ALIGNERS
    settings = options.load_settings(AlignSettings, None, overrides, aligners=aligners)
    result = evaluate_agreement(directories, settings, resources, out)
    print(json.dumps(convert_to_json(result), indent=2)) if as_json else show_agreement(result)
    if out:
        from argalign_ray.reporting.page import write_report

        logging.getLogger(__name__).info("The report is %s", write_report([out]).page)
