"""The routes."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from argalign_ray.aligners.registry import ALIGNERS, get_aligner_type
from argalign_ray.errors import Unavailable
from argalign_ray.reporting.verdicts.summary import format_caveat
from argalign_ray.service import examples, schemas
from argalign_ray.service.admission import AdmissionController, LatencyMiddleware
from argalign_ray.service.auth import AuthMiddleware, build_error_response
from argalign_ray.service.body_limits import BodyLimitMiddleware
from argalign_ray.service.handlers import Handlers
from argalign_ray.service.items import create_endpoint
from argalign_ray.service.uploads import create_file_endpoint

PAGE_DIRECTORY = Path(__file__).parent / "page"
_CONTENT_POLICY = "default-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'"
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Refusal, "description": description}
    for status, description in {
        400: "The body cannot be read.",
        401: "The API key is missing or wrong.",
        403: "A server without a key was not reached directly, as localhost.",
        408: "The body arrived too slowly.",
        413: "The body or the list is too long.",
        415: "The body is not marked as JSON.",
        422: "The item cannot be used.",
        503: "Try again after the seconds in Retry-After.",
    }.items()
}
# By route: its item, its result, the task of its model, and its summary.
_POST_ROUTES: dict[str, tuple[Any, Any, str, str]] = {
    "verify": (schemas.VerifyItem, schemas.Verified, "", "Check each claim"),
    "align": (schemas.AlignItem, schemas.Aligned, "", "Select the premises"),
    "conclude": (schemas.ConcludeItem, schemas.Concluded, "conclusion", "Conclude"),
    "sufficiency": (schemas.SufficiencyItem, schemas.Judged, "conclusion", "Judge"),
    "reason": (schemas.ReasonItem, schemas.Reasoned, "reasoning", "Explain an argument"),
}


def make_app(
    handlers: Handlers,
    admission: AdmissionController,
    key_digest: bytes | None,
    is_ready: Callable[[], Awaitable[bool]],
) -> FastAPI:
    app = FastAPIOffline(
        title="argalign",
        version=version("argalign-ray"),
        description="Each POST takes one item or a list. In the response to a list, the result of"
        " an item that cannot be used is an `error`.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )
    app.add_middleware(BodyLimitMiddleware)
    app.add_middleware(AuthMiddleware, key_digest=key_digest)
    app.add_middleware(LatencyMiddleware, admission=admission)
    # `AuthMiddleware` checks the key. This dependency only adds an input field to /docs.
    dependencies = [Depends(HTTPBearer(auto_error=False))] if key_digest else []
    router = _build_router(handlers, admission)
    app.include_router(router, dependencies=dependencies, responses=_ERROR_RESPONSES)
    app.mount("/page", StaticFiles(directory=PAGE_DIRECTORY))
    summary = "200 once every model is loaded"

    @app.get("/healthz", name="healthz", summary=summary, responses={503: _ERROR_RESPONSES[503]})
    async def check_health() -> dict[str, str]:
        if admission.is_draining or not await is_ready():
            raise Unavailable("the server is not ready")
        return {"status": "ready"}

    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        headers = {"Content-Security-Policy": _CONTENT_POLICY}
        return FileResponse(PAGE_DIRECTORY / "index.html", headers=headers)

    @app.get("/examples", include_in_schema=False)
    async def get_examples() -> dict[str, Any]:
        abstracts = examples.load_abstracts(handlers.registry.settings.infer_conclusions)
        return {"abstracts": abstracts, "needs_key": bool(key_digest)}

    @app.exception_handler(Unavailable)
    async def handle_unavailable(request: Request, error: Unavailable) -> Response:
        return build_error_response(503, f"{error}; try again shortly", {"Retry-After": "5"})

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_json(request: Request, error: RequestValidationError) -> Response:
        if request.url.path == schemas.FILE_ROUTE:
            return build_error_response(422, "send a form with file, and claims and full_text")
        return build_error_response(422, "the body must be JSON: one item, or a list of them")

    @app.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> Response:
        return build_error_response(error.status_code, error.detail, dict(error.headers or {}))

    return app


def _build_router(handlers: Handlers, admission: AdmissionController) -> APIRouter:
    router, registry, settings = APIRouter(), handlers.registry, handlers.registry.settings
    for name, (item_class, result_class, task, summary) in _POST_ROUTES.items():
        handler = getattr(handlers, f"handle_{name}")
        bodies = examples.build_bodies(name, task, registry)
        endpoint = create_endpoint(f"/v1/{name}", item_class, handler, admission, bodies)
        response: Any = result_class | list[result_class | schemas.Refusal]  # type: ignore[valid-type]
        add_route = router.post(
            f"/v1/{name}", response_model=response, summary=summary, operation_id=name
        )
        add_route(endpoint)
    router.post(
        schemas.FILE_ROUTE,
        response_model=list[schemas.Verified | schemas.Skipped],
        summary="Check each claim in an uploaded article or export",
        operation_id="verify_file",
    )(create_file_endpoint(handlers, admission))

    @router.get("/v1/models", name="models", summary="The aligners, the models and the limits")
    async def get_models() -> schemas.Offer:
        types = {name: get_aligner_type(name, settings) for name in (*ALIGNERS, *settings.aligners)}
        validation = registry.verifier_validation
        verifier = {"validation": validation, "caveat": format_caveat(validation)}
        return schemas.Offer(
            verifier=verifier if settings.verify else None,
            aligners=settings.aligners,
            descriptions={name: entry.description for name, entry in ALIGNERS.items()},
            metrics=[column for metric in registry.metrics for column in metric.columns],
            lower_is_better=[name for name, entry in types.items() if not entry.higher_is_better],
            models=list(map(asdict, registry.models)),
            limits=schemas.LIMITS,
        )

    @router.get("/metrics", name="metrics", summary="For Prometheus", response_class=Response)
    async def get_metrics() -> Response:
        return Response(generate_latest(admission.registry), media_type=CONTENT_TYPE_LATEST)

    return router
