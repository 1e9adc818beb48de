"""Starting the server, and ending it with its writes finished."""

import os
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from neardup_db.errors import SettingsError, StorageError
from neardup_db.extras import require
from neardup_db.index import Index

if not TYPE_CHECKING:
    for module in ("msgspec", "prometheus_client", "starlette", "uvicorn"):
        require(module, "server", "The server")

import uvicorn

from neardup_db.service import wire
from neardup_db.service.server.app import Service
from neardup_db.service.server.guards import is_loopback

_MOST_CONNECTIONS = 4096
_IDLE_SECONDS = 75


def serve(
    path: str | os.PathLike[str],
    *,
    host: str,
    port: int,
    token: str | None,
    max_request_bytes: int,
    on_ready: Callable[[str], object],
    **opening: Any,
) -> None:
    """Answer requests for the index until SIGTERM or SIGINT, and then those already received.

    `opening` has the arguments of `Index`. `on_ready` is given the URL.
    """
    token = wire.checked_token(token)
    if token is None and not is_loopback(host):
        raise SettingsError(
            f"Others could reach {host!r}, so it needs a token. Set NEARDUP_DB_TOKEN, or leave the "
            "host out to serve this machine alone."
        )
    with _listening(host, port) as listener, Index(path, **opening) as index:
        config = uvicorn.Config(
            Service(index, token, max_request_bytes).app,
            ws="none",
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_keep_alive=_IDLE_SECONDS,
        )
        address, port = listener.getsockname()[:2]
        on_ready(f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}")
        uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    address = "127.0.0.1" if host.lower() == "localhost" else host
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise StorageError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    # Connections inherit this. Without it, each answer waits 40 ms between its head and body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
