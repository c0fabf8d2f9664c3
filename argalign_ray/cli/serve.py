import signal
from contextlib import suppress
from typing import Annotated

from typer import Option

from argalign_ray.cli import options
from argalign_ray.errors import UserError

_MODEL = Option(
    metavar="NAME=DIR", help="A trained model, a chat model or retrieval:INPUT; repeatable."
)
_ALIGNER = Option(metavar="NAME", help="Offer only these aligners; repeatable.")
_HOST = Option(metavar="ADDRESS", help="Any but loopback needs ARGALIGN_API_KEY.")


@options.add_hardware_options("device", "precision", "batch_tokens")
def serve_models(
    resources: options.Resources,
    model: Annotated[list[str] | None, _MODEL] = None,
    aligner: Annotated[list[str] | None, _ALIGNER] = None,
    metric: options.Metrics = None,
    port: Annotated[int, Option(min=1, max=65535, metavar="N", help="The port.")] = 8000,
    host: Annotated[str, _HOST] = "127.0.0.1",
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Serve the verifier, the aligners and your models over HTTP, with a page to try them."""
    from argalign_ray.service.deploy import run_server
    from argalign_ray.service.settings import ServeSettings

    models: dict[str, str] = {}
    for name, _, directory in (value.partition("=") for value in model or ()):
        if not directory or name in models:
            raise UserError("--model takes NAME=DIR, with each name once, such as t5=models/t5")
        models[name] = directory
    values = {"models": models, "aligners": aligner, "metrics": metric}
    values |= resources.model_dump(exclude_unset=True)
    settings = options.load_settings(ServeSettings, config, overrides, **values)
    # SIGINT and SIGTERM are the normal ways to stop a server.
    with run_server(settings, host, port) as address, suppress(KeyboardInterrupt, SystemExit):
        print(f"Ready at {address}, with the API's docs at {address}/docs", flush=True)
        while True:
            signal.pause()
