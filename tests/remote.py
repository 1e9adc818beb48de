"""Servers on loopback for tests of URLs: HTTP, FTP and a mock of S3.

Use them as fixtures: `from tests.remote import ftp, s3, web  # noqa: F401`.
"""

import functools
import logging
import re
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

import fsspec
import pytest


@dataclass
class Site:
    """What an HTTP server holds, by path such as "/a.jsonl", and how it behaves."""

    url: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    ranges: bool = True
    lengths: bool = True
    #: The status of every answer to these methods, such as {"GET": 503}.
    failures: dict[str, int] = field(default_factory=dict)
    #: The connection drops after this many bytes of a body.
    cut: int | None = None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server.site
        body = site.files.get(unquote(urlsplit(self.path).path))
        if body is None or self.command in site.failures:
            self.send_error(site.failures.get(self.command, 404))
            return
        headers, status = dict(site.headers), 200
        if site.ranges and (span := re.match(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")):
            start, last = int(span[1]), min(int(span[2] or len(body)), len(body) - 1)
            headers["Content-Range"] = f"bytes {start}-{last}/{len(body)}"
            body, status = body[start : last + 1], 206 if start <= last else 416
        if site.lengths:
            headers["Content-Length"] = str(len(body))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: site.cut])

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def web():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.site = Site(f"http://127.0.0.1:{server.server_port}")
        # A client may hang up in the middle of a body.
        server.handle_error = lambda *arguments: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.site
        server.shutdown()


@pytest.fixture
def ftp(tmp_path):
    """The URL, with a user and password, that serves the folder `tmp_path / "ftp"`."""
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

    (tmp_path / "ftp").mkdir()
    users, stop = DummyAuthorizer(), threading.Event()
    users.add_user("user", "dummy", str(tmp_path / "ftp"), perm="elradfmw")
    handler = type("Handler", (FTPHandler,), {"authorizer": users})
    server = FTPServer(("127.0.0.1", 0), handler, ioloop=IOLoop())

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    (thread := threading.Thread(target=serve, daemon=True)).start()
    yield f"ftp://user:dummy@127.0.0.1:{server.address[1]}"
    stop.set()
    thread.join()


@dataclass
class Bucket:
    """An empty bucket: its "s3://" URL, its name, and a boto3 client."""

    url: str
    name: str
    client: Any

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def contents(self):
        listed = self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        return {
            each["Key"]: self.client.get_object(Bucket=self.name, Key=each["Key"])["Body"].read()
            for each in listed
        }


@functools.cache
def _s3_endpoint():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    return f"http://127.0.0.1:{server.get_host_and_port()[1]}"


@functools.cache
def _s3_client():
    import boto3

    return boto3.client("s3", endpoint_url=_s3_endpoint())


@pytest.fixture
def s3(monkeypatch, tmp_path):
    """The endpoint and dummy keys are in the environment too, for child processes."""
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "no-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "no-credentials"),
    }.items():
        monkeypatch.setenv(name, value)
    endpoint = _s3_endpoint()
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("FSSPEC_S3_ENDPOINT_URL", endpoint)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
    name = f"test-{uuid.uuid4().hex}"
    _s3_client().create_bucket(Bucket=name)
    return Bucket(f"s3://{name}", name, _s3_client())
