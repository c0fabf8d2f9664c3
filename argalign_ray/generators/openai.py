"""A generator that calls a chat model at any OpenAI-compatible endpoint."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

from argalign_ray.config.settings import DecodingSettings, GenerateSettings, ResourceSettings
from argalign_ray.corpus.sources.downloads import redact_url
from argalign_ray.errors import Unusable, UserError
from argalign_ray.generators.base import Prediction
from argalign_ray.generators.model_config import GeneratorConfig
from argalign_ray.generators.prompts import INSTRUCTION, build_chat_messages, strip_reasoning
from argalign_ray.storage.disk_map import DiskMap
from argalign_ray.storage.location import Location

PREFIX = "openai:"
FAILED = "API call failed"
_DEFAULT_CONCURRENCY = 8
_MAX_RETRIES = 4


def is_openai_model(name: str) -> bool:
    return name.startswith(PREFIX)


def _read_endpoint() -> str:
    endpoint = os.environ.get("OPENAI_BASE_URL")
    if not endpoint and not os.environ.get("OPENAI_API_KEY"):
        raise UserError("set OPENAI_API_KEY, or OPENAI_BASE_URL for a self-hosted server")
    return redact_url(endpoint or "https://api.openai.com/v1").rstrip("/")


@dataclass(frozen=True)
class HostedSpec:
    """The `GeneratorSpec` of `openai:NAME`."""

    name: str
    endpoint: str
    config: GeneratorConfig
    temperature: float | None
    cache_directory: Location | None
    """Each response is stored here on arrival, so that no request is billed twice."""
    read_stored_predictions: Callable[[], Iterable[tuple[str, Prediction]]] = tuple
    """Yields the sources and predictions in the run's records, which the cache no longer has."""
    run: None = None
    memory: float = 0

    @classmethod
    def resolve(
        cls, name: str, settings: DecodingSettings, cache_directory: Location | None = None
    ) -> HostedSpec:
        """Read the endpoint from the environment, without sending a request.

        Raises:
            UserError: No endpoint is configured, or a setting applies only to local models.
        """
        if settings.beams > 1 or settings.quantization or settings.engine != "auto":
            raise UserError("a hosted model has no beams, quantization or engine; unset them")
        endpoint = _read_endpoint()
        # Fine-tuning data from `export --format chat` contains the gap token.
        prompt, is_fine_tuned = settings.prompt or INSTRUCTION, name.startswith(f"{PREFIX}ft:")
        config = GeneratorConfig.from_settings(settings, prompt, is_fine_tuned)
        temperature = getattr(settings, "temperature", GenerateSettings().temperature)
        return cls(name.removeprefix(PREFIX), endpoint, config, temperature, cache_directory)

    @property
    def fingerprint(self) -> dict[str, Any]:
        model = {"model": PREFIX + self.name, "endpoint": self.endpoint}
        return {**model, **asdict(self.config), "temperature": self.temperature}

    def load(self, resources: ResourceSettings) -> HostedGenerator:
        return HostedGenerator(self, resources.workers or _DEFAULT_CONCURRENCY)


class HostedGenerator:
    """Sends one request per distinct source, `concurrency` at a time."""

    precision = "unknown"

    def __init__(self, spec: HostedSpec, concurrency: int) -> None:
        from openai import OpenAI

        self.spec, self.concurrency, self.has_connected = spec, concurrency, False
        # OpenAI's newer models reject `max_tokens`, but most other servers support only that.
        is_openai = spec.endpoint.startswith("https://api.openai.com/")
        self.token_parameter = "max_completion_tokens" if is_openai else "max_tokens"
        if (endpoint := _read_endpoint()) != spec.endpoint:
            cause = f"this process would send requests to {endpoint}, not {spec.endpoint}"
            raise UserError(f"{cause}; set OPENAI_BASE_URL on every node")
        key = os.environ.get("OPENAI_API_KEY", "").strip() or "none"
        self.client = OpenAI(api_key=key, max_retries=_MAX_RETRIES, timeout=120)
        self._stored_predictions = DiskMap(spec.read_stored_predictions())

    def __call__(self, sources: Sequence[str]) -> list[Prediction | Unusable]:
        stored = self._stored_predictions
        results: dict[str, Prediction | Unusable] = {s: stored[s] for s in sources if s in stored}
        pending = [source for source in dict.fromkeys(sources) if source not in results]
        errors: list[UserError] = []

        def get_prediction(source: str) -> Prediction | Unusable:
            try:
                return Unusable(FAILED) if errors else self._get_prediction(source)
            except UserError as error:
                errors.append(error)
                return Unusable(FAILED)

        # A wrong setting fails every request, so only one is sent until the server has answered.
        while pending and not (self.has_connected or errors):
            source = pending.pop(0)
            results[source] = get_prediction(source)
            if isinstance(results[source], Unusable):
                break
        # After an error, the pool still waits for in-flight requests, so that they are cached.
        with ThreadPoolExecutor(self.concurrency) as pool:
            results.update(zip(pending, pool.map(get_prediction, pending), strict=True))
        if errors:
            raise errors[0]
        return [results[source] for source in sources]

    def _get_prediction(self, source: str) -> Prediction | Unusable:
        if self.spec.cache_directory is None:
            return self._send_request(source)
        file = self.spec.cache_directory / f"{hashlib.sha256(source.encode()).hexdigest()}.json"
        if file.exists():
            return Prediction(**file.read_json())
        if isinstance(result := self._send_request(source), Prediction):
            file.write_json(asdict(result))
        return result

    def _send_request(self, source: str) -> Prediction | Unusable:
        """Errors omit the server's message, because some servers echo the API key in it."""
        import openai

        spec, endpoint = self.spec, self.spec.endpoint
        options: dict[str, Any] = {"messages": build_chat_messages(spec.config.prompt, source)}
        if spec.temperature is not None:
            options["temperature"] = spec.temperature
        options[self.token_parameter] = spec.config.max_tokens
        try:
            response = self.client.chat.completions.create(model=spec.name, **options)
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            cause = f"{endpoint} rejected the API key (HTTP {error.status_code})"
            raise UserError(f"{cause}; check OPENAI_API_KEY") from None
        except openai.NotFoundError:
            raise _build_missing_model_error(spec) from None
        except openai.APIStatusError as error:
            self.has_connected = True
            if (error.param, error.code) == (
                "max_tokens",
                "unsupported_parameter",
            ) and "max_tokens" in options:
                self.token_parameter = "max_completion_tokens"  # A proxy for one of those models.
                return self._send_request(source)
            return _interpret_status_error(error, spec)
        except (openai.APIError, ValueError) as error:
            if not self.has_connected and type(error) is openai.APIConnectionError:
                raise UserError(f"cannot reach {endpoint}; check OPENAI_BASE_URL") from None
            return Unusable(FAILED, type(error).__name__)
        self.has_connected = True
        choice = next(iter(getattr(response, "choices", None) or ()), None)
        text = getattr(getattr(choice, "message", None), "content", None)
        text = strip_reasoning(text) if isinstance(text, str) else ""
        finish_reason = getattr(choice, "finish_reason", None)
        if finish_reason == "content_filter":
            return Unusable(FAILED, "a content filter stopped the response")
        if finish_reason == "length" and not text:
            limit = spec.config.max_tokens
            cause = f"{spec.name} spent all {limit:,} tokens on reasoning, and wrote no answer"
            raise UserError(
                f"{cause}; raise max_tokens, as in --set max_tokens={max(4096, 4 * limit)}"
            )
        if not text:
            return Unusable(FAILED, "the response contains no text")
        return Prediction(text, ["prediction"] * (finish_reason == "length"))


def _build_missing_model_error(spec: HostedSpec) -> UserError:
    cause = f"{spec.endpoint} has no model {spec.name!r}, or has retired it"
    return UserError(f"{cause}; check the name and OPENAI_BASE_URL")


def _interpret_status_error(error: Any, spec: HostedSpec) -> Unusable:
    """Return the failure of one request, or raise `UserError` if every request would fail."""
    if error.code == "context_length_exceeded":
        return Unusable("longer than the model's context", f"{spec.name} refused the prompt")
    if error.code == "model_not_found":
        raise _build_missing_model_error(spec)
    if error.code == "insufficient_quota":
        raise UserError(f"the account at {spec.endpoint} has no quota left; check its billing")
    if error.param == "temperature":
        cause = f"{spec.name} refuses temperature={spec.temperature}, as reasoning models do"
        raise UserError(f"{cause}; add --set temperature=none, and raise max_tokens to 4096")
    if error.param in ("max_tokens", "max_completion_tokens"):
        cause = f"{spec.name} refuses max_tokens={spec.config.max_tokens}"
        raise UserError(f"{cause}; change it with --set max_tokens=N")
    if error.param == "model":
        raise UserError(f"{spec.name} is not a chat model at {spec.endpoint}; change --model")
    return Unusable(FAILED, f"HTTP {error.status_code}")
