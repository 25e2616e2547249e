"""The ASGI app: its routes, and what it does before and between requests."""

import asyncio
import contextlib
import functools
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence

from starlette.exceptions import HTTPException
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from ... import __version__
from ...proto.base.errors import InputError
from ...proto.base.wording import listing
from ..predictor import Predictor
from .access import Access
from .batching import Tensors
from .endpoint import Endpoint
from .exchange import Budget, Exchange
from .failures import failure, log
from .metrics import Metrics
from .responses import VERSION, Response, json_response
from .settings import Limits

BODIES_HELD = 4
"""So many times `max_body` is what the requests under way may take together, and also the responses."""
_SERVER = {
    "name": "recaffe",
    "version": __version__,
    "extensions": ["binary_tensor_data", "classification", "model_configuration", "sequence", "sequence(string_id)"],
}

Handler = Callable[[Exchange], Awaitable[Response]]


def make_app(
    models: Mapping[str, Predictor],
    *,
    examples: Mapping[str, Tensors] = {},
    labels: Mapping[str, Sequence[str]] = {},
    limits: Limits = Limits(),  # noqa: B008
    token: str | None = None,
    allowed_hosts: Collection[str] = (),
    allowed_origins: Collection[str] = (),
) -> "App":
    """An ASGI app that serves each predictor under its name.

    examples: by model, the inputs to warm up on. By default they are made up from what the model declares.
    labels: by model, the names of its classes.
    token: what requests must bear, apart from the probes of health.
    allowed_hosts: without a token, the names besides localhost by which a loopback address may be asked, or "*".
    allowed_origins: without a token, the other sites whose pages may send requests, such as "https://example.org".
    """
    if not isinstance(models, Mapping) or not models or not all(isinstance(x, Predictor) for x in models.values()):
        raise InputError("must be a dict from names to predictors, as in {'digits': load(folder)}.", option="models")
    if wrong := [name for name in models if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name))]:
        raise InputError(f"a model's name is made of letters, digits, '_', '.' and '-', unlike {wrong[0]!r}.")
    if unknown := [name for name in (*examples, *labels) if name not in models]:
        raise InputError(f"there is no model named {unknown[0]!r}. The models are: {listing(models)}.")
    endpoints = {x: Endpoint(x, models[x], examples.get(x), labels.get(x, ()), limits) for x in models}
    return App(endpoints, Access(token, allowed_hosts, allowed_origins), limits)


class App:
    """`make_app` makes one. It serves on one asyncio loop at a time."""

    def __init__(self, endpoints: Mapping[str, Endpoint], access: Access, limits: Limits) -> None:
        self.limits = limits
        self._endpoints, self._access = endpoints, access
        self._budgets = [Budget(contents, BODIES_HELD * limits.max_body) for contents in ("requests", "responses")]
        self._metrics = Metrics({name: endpoint.tally for name, endpoint in endpoints.items()})
        self._warming: asyncio.Task[None] | None = None
        self._tidying: asyncio.Task[None] | None = None
        route = self._route
        routes = [
            route("GET", "/v2/health/live", self._live, is_open=True),
            route("GET", "/v2/health/ready", self._ready, is_open=True),
            route("GET", "/v2", self._server),
            route("GET", "/metrics", self._scrape),
        ]
        for model in "/v2/models/{model}", "/v2/models/{model}/versions/{version}":
            routes += [
                route("POST", f"{model}/infer", lambda exchange: self._endpoint(exchange).infer(exchange)),
                route("GET", f"{model}/ready", self._model_ready),
                route("GET", f"{model}/config", self._config),
                route("GET", model, self._model),
            ]
        self._router = Router(routes, redirect_slashes=False, lifespan=self._lifespan)
        self._shortcuts = {f"/v2/models/{name}/infer": endpoint.infer for name, endpoint in endpoints.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            if self._tidying is None or self._tidying.done():  # an app that is mounted in another gets no lifespan
                self._start().add_done_callback(_log_failure)
            # Matching a route would take as long as a small model's call.
            if scope["method"] == "POST" and (infer := self._shortcuts.get(scope["path"])):
                await self._handle(infer, False, scope, receive, send)
                return
        scope.setdefault("app", self)  # the router then raises its 404 and 405
        try:
            await self._router(scope, receive, send)
        except HTTPException as error:
            error.detail = f"{error.detail.lower()}. Inference is a POST to /v2/models/NAME/infer."
            await Exchange(scope, receive, send, *self._budgets).respond(failure(error), self.limits.timeout)

    async def warm_up(self) -> None:
        """Returns once all models are ready, and raises if one cannot run. The app's lifespan begins with this."""
        await asyncio.shield(self._warming or self._start())

    def _start(self) -> asyncio.Task[None]:
        async def warm_up() -> None:
            for endpoint in self._endpoints.values():
                if not endpoint.is_ready:
                    await endpoint.warm_up()

        async def tidy() -> None:
            while True:
                await asyncio.sleep(min(self.limits.sequence_timeout, self.limits.shrink_after, 4) / 4)
                for endpoint in self._endpoints.values():
                    endpoint.tidy()

        self._warming, self._tidying = asyncio.create_task(warm_up()), asyncio.create_task(tidy())
        return self._warming

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        try:
            await self.warm_up()
            yield
        finally:
            assert self._tidying
            self._tidying.cancel()
            self._warming = self._tidying = None

    def _route(self, method: str, path: str, handler: Handler, is_open: bool = False) -> Route:
        return Route(path, _Bare(functools.partial(self._handle, handler, is_open)), methods=[method])

    async def _handle(self, handler: Handler, is_open: bool, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send, *self._budgets)
        try:
            try:
                if not is_open:
                    self._access.check(exchange.headers, (scope.get("server") or [None])[0])
                response = await handler(exchange)
            except Exception as error:
                response = failure(error)
            await exchange.respond(response, self.limits.timeout)
        finally:
            exchange.end()

    def _endpoint(self, exchange: Exchange) -> Endpoint:
        name, version = exchange.scope["path_params"]["model"], exchange.scope["path_params"].get("version", VERSION)
        if name not in self._endpoints:
            raise HTTPException(404, f"there is no model named {name!r}. The models are: {listing(self._endpoints)}.")
        if version != VERSION:
            raise HTTPException(404, f"model '{name}' has only the version {VERSION}.")
        return self._endpoints[name]

    async def _model(self, exchange: Exchange) -> Response:
        return json_response(self._endpoint(exchange).metadata.description())

    async def _config(self, exchange: Exchange) -> Response:
        return json_response(self._endpoint(exchange).metadata.configuration())

    async def _model_ready(self, exchange: Exchange) -> Response:
        endpoint = self._endpoint(exchange)
        return json_response({"name": endpoint.name, "ready": endpoint.is_ready}, 200 if endpoint.is_ready else 503)

    async def _ready(self, _: Exchange) -> Response:
        is_ready = all(endpoint.is_ready for endpoint in self._endpoints.values())
        return json_response({"ready": is_ready}, 200 if is_ready else 503)

    async def _live(self, _: Exchange) -> Response:
        return json_response({"live": True})

    async def _server(self, _: Exchange) -> Response:
        return json_response(_SERVER)

    async def _scrape(self, exchange: Exchange) -> Response:
        return self._metrics.response(exchange.headers.get(b"accept", b"").decode("latin-1"))


class _Bare:
    """Starlette gives a function its own kind of request, and only an object the ASGI call as it is."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return self._app(scope, receive, send)


def _log_failure(warming: asyncio.Task[None]) -> None:
    if not warming.cancelled() and (error := warming.exception()):
        log.error("the server will not become ready", exc_info=error)
