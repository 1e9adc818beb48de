"""A server on loopback in a thread of this process, and plain requests to it."""

import contextlib
import json
import socket
import threading

import urllib3
import uvicorn

from neardup_db import Index
from neardup_db.service.server.app import Service


@contextlib.contextmanager
def serving(path, token=None, most_bytes=1 << 20, wrap=lambda app: app, **opening):
    """Gives the URL. `wrap` may put something before the application."""
    with Index(path, **opening) as index, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = wrap(Service(index, token, most_bytes).app)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def post(url, call, body, **headers):
    """The status and the JSON of the answer."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    response = urllib3.request(
        "POST",
        f"{url}/v1/{call}",
        body=json.dumps(body) if isinstance(body, dict) else body,
        headers={"Content-Type": "application/json"} | headers,
        retries=False,
    )
    return response.status, response.json()
