"""The client's HTTP: a request is repeated until it is answered, and failures become our errors."""

import os
import uuid
from typing import Any

import urllib3

from neardup_db import errors
from neardup_db.errors import InputError, NearDupError, SettingsError, StorageError, UsageError
from neardup_db.service import wire

_KEPT_CONNECTIONS = 64
_SECONDS_TO_CONNECT = 10


class StaleSigningError(SettingsError):
    """The index no longer signs as the client did. Nothing was done."""


class Connection:
    """The way to one server. Threads may share it, and a forked child makes its own sockets."""

    def __init__(self, url: str, token: str | None, timeout: float | None, retries: int) -> None:
        try:
            parts = urllib3.util.parse_url(url)
        except (ValueError, TypeError):
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host or parts.auth or parts.query:
            raise SettingsError("The URL of an index is like http://127.0.0.1:8377, with no more.")
        self.url, self.token = url.rstrip("/"), wire.checked_token(token)
        self.timeout, self.retries = timeout, retries
        self._prefix = (parts.path or "").rstrip("/") + wire.PREFIX
        self._headers = {"Content-Type": "application/json"}
        if self.token:
            self._headers["Authorization"] = f"Bearer {self.token}"
        self._pools: dict[int, urllib3.HTTPConnectionPool] = {}
        self._closed = False

    def close(self) -> None:
        self._closed = True
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def ask(
        self,
        call: str,
        body: bytes | None,
        shape: Any,
        *,
        writes: bool = False,
        signing: str | None = None,
        retries: int | None = None,
    ) -> Any:
        headers = self._headers | ({wire.KEY_HEADER: uuid.uuid4().hex} if writes else {})
        if signing is not None:
            headers[wire.SIGNING_HEADER] = signing
        retry = urllib3.Retry(
            self.retries if retries is None else retries,
            other=0,
            allowed_methods=None,
            status_forcelist=(408, 502, 503, 504),
            backoff_factor=0.05,
            backoff_max=4,
            backoff_jitter=0.05,
            respect_retry_after_header=False,
        )
        method, path = "GET" if body is None else "POST", self._prefix + call
        try:
            response = self._pool().urlopen(method, path, body, headers, retry, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            doubt = " The write may or may not have been done." if writes else ""
            raise StorageError(f"{self.url} does not answer: {cause}.{doubt}") from error
        try:
            answer = wire.loads(response.data, shape if response.status == 200 else wire.Failure)
        except InputError:
            raise StorageError(
                f"{self.url} gave HTTP {response.status}, and not an answer of neardup-db."
            ) from None
        if response.status != 200:
            raise _error_of(answer, response.status)
        return answer

    def _pool(self) -> urllib3.HTTPConnectionPool:
        if self._closed:
            raise UsageError(f"The index {self.url} is closed.")
        if (pool := self._pools.get(os.getpid())) is None:
            timeout = urllib3.Timeout(connect=_SECONDS_TO_CONNECT, read=self.timeout)
            pool = self._pools[os.getpid()] = urllib3.connection_from_url(
                self.url, timeout=timeout, maxsize=_KEPT_CONNECTIONS, block=True
            )
        return pool


def _error_of(failure: wire.Failure, status: int) -> NearDupError:
    kind = StaleSigningError if status == wire.STALE_SIGNING else vars(errors).get(failure.error)
    is_ours = isinstance(kind, type) and issubclass(kind, NearDupError)
    error: NearDupError = (kind if is_ours and kind else NearDupError)(failure.message)
    if isinstance(error, InputError):
        error.position = failure.position
    return error
