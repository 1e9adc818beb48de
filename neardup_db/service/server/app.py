"""The ASGI application: from a request to a call of the index, and back."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import xxhash
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from neardup_db import errors
from neardup_db.bulk import Bulk
from neardup_db.gathering import Gatherer
from neardup_db.index import Index
from neardup_db.service import wire
from neardup_db.service.server import guards
from neardup_db.service.server.calls import CALLS, Call, Work
from neardup_db.service.server.metrics import Metrics
from neardup_db.service.server.openapi import describe
from neardup_db.service.server.writing import Write, Writing

Handler = Callable[[Request], Awaitable[Response]]

_STATUSES: dict[type[Exception], int] = {
    errors.LimitError: 413,
    errors.InputError: 400,
    errors.SettingsError: 400,
    errors.UnknownIdError: 404,
    errors.ReadOnlyError: 403,
    errors.LockTimeoutError: 423,
    errors.DiskFullError: 507,
}
_ERRORS = {401: "SettingsError", 403: "SettingsError", 404: "UsageError", 413: "LimitError"}
_SWEEPING = ("delete_batch", "expire")
# A request of this size is signed sooner than it is handed to a thread.
_SMALL_REQUEST = 4096


class Service:
    """The routes over one open index. `app` is the application."""

    def __init__(self, index: Index, token: str | None, max_request_bytes: int) -> None:
        self._index, self._token, self._most_bytes = index, token, max_request_bytes
        self._metrics = Metrics(index)
        self._writes = Gatherer(Writing(index).do)
        routes = [
            self._route("/health", "GET", self._health),
            self._route("/metrics", "GET", self._scrape),
            self._route("/openapi.json", "GET", self._openapi),
            self._route(f"{wire.PREFIX}terms", "GET", self._terms),
            *(self._route(wire.PREFIX + c.name, c.method, partial(self._call, c)) for c in CALLS),
        ]
        self.app = Starlette(
            routes=routes, exception_handlers={HTTPException: _unrouted}, lifespan=self._lifespan
        )
        self.app.router.redirect_slashes = False

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(self._writes.close)

    def _route(self, path: str, method: str, handle: Handler) -> Route:
        name, metrics = path.rpartition("/")[2], self._metrics

        async def endpoint(request: Request) -> Response:
            start = time.perf_counter()
            try:
                guards.admit(request, self._token, is_public=name == "health")
                response = await handle(request)
            except (errors.NearDupError, HTTPException) as error:
                response = _failure(error)
            except ClientDisconnect:
                response = Response(status_code=400)
            metrics.requests.labels(name, response.status_code).inc()
            metrics.seconds.labels(name).observe(time.perf_counter() - start)
            return response

        return Route(path, endpoint, methods=[method])

    async def _health(self, request: Request) -> Response:
        try:
            len(self._index)
        except errors.NearDupError as error:
            # This route needs no token, so it names no path.
            return _json(wire.dumps({"status": type(error).__name__}), 503)
        return _json(b'{"status":"ok"}')

    async def _scrape(self, request: Request) -> Response:
        return Response(await asyncio.to_thread(self._metrics.text), media_type=CONTENT_TYPE_LATEST)

    async def _openapi(self, request: Request) -> Response:
        return _json(wire.dumps(describe(self._token is not None)))

    async def _terms(self, request: Request) -> Response:
        terms = wire.Terms(self._index.settings.to_dict(), self._most_bytes, wire.MAX_ITEMS)
        return _json(wire.dumps(terms))

    async def _call(self, call: Call, request: Request) -> Response:
        body = await guards.json_body(request, self._most_bytes) if call.method == "POST" else b"{}"
        prepare = partial(self._prepare, call, body, request.headers.get(wire.SIGNING_HEADER))
        if not call.writes:
            return _json(await asyncio.to_thread(lambda: wire.dumps(prepare()())))
        key = request.headers.get(wire.KEY_HEADER) or None
        if key and len(key) > wire.MAX_KEY_LENGTH:
            raise errors.LimitError(f"A key may have at most {wire.MAX_KEY_LENGTH} characters.")
        work = prepare() if len(body) <= _SMALL_REQUEST else await asyncio.to_thread(prepare)
        digest = xxhash.xxh3_64_digest(body, xxhash.xxh3_64_intdigest(call.name.encode()))
        with self._metrics.waiting.track_inprogress():
            write = Write(work, key, digest, call.name in _SWEEPING)
            done = await asyncio.wrap_future(self._writes.submit(write))
        self._metrics.replays.inc(done.replayed)
        self._metrics.count_verdicts(done.result)
        return _json(done.answer)

    def _prepare(self, call: Call, body: bytes, signing: str | None) -> Work[Any]:
        if signing is not None and signing != wire.signing_of(Bulk(self._index).signer):
            # Only the work refuses, so that a write which was done already gets its receipt.
            return _refuse_stale
        return call.prepare(self._index, wire.loads(body, call.request))


def _refuse_stale() -> None:
    raise HTTPException(wire.STALE_SIGNING, "The settings have changed. Fetch them and sign again.")


def _json(body: bytes, status: int = 200) -> Response:
    return Response(body, status, {"X-Content-Type-Options": "nosniff"}, "application/json")


def _failure(error: errors.NearDupError | HTTPException) -> Response:
    if isinstance(error, HTTPException):
        failure = wire.Failure(_ERRORS.get(error.status_code, "InputError"), error.detail)
        response = _json(wire.dumps(failure), error.status_code)
        response.headers.update(error.headers or {})
        return response
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
    failure = wire.Failure(type(error).__name__, str(error), getattr(error, "position", None))
    return _json(wire.dumps(failure), status)


async def _unrouted(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    error.detail = f"{error.detail}. The routes are listed in /openapi.json."
    return _failure(error)
