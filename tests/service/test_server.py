"""The server as a program in another language meets it."""

import base64
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from neardup_db import Index
from tests.cli.commands import run, start
from tests.service.support import post, serving
from tests.texts import text

A, B = text(1), text(2)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served") / "i.ndb") as url:
        yield url


def metric(url, name, **labels):
    families = text_string_to_metric_families(
        urllib3.request("GET", f"{url}/metrics").data.decode()
    )
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if (each.name, each.labels) == (name, labels))


def test_texts_pages_and_signatures(tmp_path):
    with serving(tmp_path / "i.ndb") as url, Index(tmp_path / "i.ndb") as index:
        page = f"<p>café {A}</p><aside>{B}</aside>"
        documents = [
            {"id": 1, "text": f"café {A}", "meta": {"a": [1]}, "seen": "2020-01-01T00:00:00Z"},
            {"id": 2, "html": page, "select": "p"},
            {"id": 3, "html_bytes": base64.b64encode(page.encode("latin-1")).decode()}
            | {"charset": "latin1", "drop": "aside"},
            {"id": 4, "signature": base64.b64encode(bytes(index.sign(f"café {A}"))).decode()},
        ]
        copy = {"status": "duplicate", "duplicate_of": 1, "similarity": 1.0, "meta": {"a": [1]}}
        new = {"status": "new", "duplicate_of": None, "similarity": None}
        assert post(url, "add_many_if_new", {"documents": documents}) == (200, [new, *[copy] * 3])
        index.add("odd", B, {1: b"\xff"})
        assert post(url, "query", {"text": B})[1][0]["meta"] == {"1": "/w=="}
        assert metric(url, "neardup_verdicts_total", status="duplicate") == 3
        assert metric(url, "neardup_requests_total", call="query", code="200") == 1
        assert metric(url, "neardup_documents") == 2


def test_the_description_is_valid_and_every_path_in_it_answers(url):
    description = urllib3.request("GET", f"{url}/openapi.json").json()
    validate(description)
    assert len(description["paths"]) > 20
    for path, methods in description["paths"].items():
        if "get" in methods:
            assert urllib3.request("GET", url + path).status == 200
        else:
            status, answer = post(url, path.removeprefix("/v1/"), {"unknown": 1})
            assert status == 400 and "unknown field" in answer["message"]
    assert urllib3.request("GET", f"{url}/docs").status == 404


@pytest.mark.parametrize(
    "body, status, message",
    [
        ("{", 400, "JSON"),
        (b"\xff", 400, "JSON"),
        ("[" * 100_000, 413, "nested"),
        ('{"documents": [{"id": %s}]}' % ("9" * 5000), 400, "digits"),
        ([{"id": 1.5, "text": B}], 400, "documents[1].id"),
        ([{"id": 2}], 400, "Give one of"),
        ([{"id": 2, "text": B, "html": B}], 400, "Give one of"),
        ([{"id": 2, "html": B, "select": "[["}], 400, "select"),
        ([{"id": 2, "signature": "AAAA"}], 400, "not a signature"),
        ([{"id": 2, "text": B, "meta_msgpack": "wQ=="}], 400, "MessagePack"),
        ([{"id": 2, "text": B, "meta": 2**70}], 400, "metadata"),
        ([{"id": 2, "text": B, "seen": 1e300}], 400, "Unix time"),
        ([{"id": 2, "text": B, "row": -1}], 400, "row"),
        ([{"id": 2, "text": ""}] * 10_000, 413, "10,000 items"),
        ([{"id": 2, "text": "a" * (1 << 20)}], 413, "1,048,576 bytes"),
        (iter([b" " * 600_000] * 2), 413, "1,048,576 bytes"),
    ],
    ids=lambda value: str(value)[:20].partition(" object")[0],
)
def test_a_bad_request_is_named_and_does_nothing(url, body, status, message):
    if isinstance(body, list):
        body = {"documents": [{"id": 1, "text": A}, *body]}
    code, answer = post(url, "add_many", body)
    assert code == status and message in answer["message"]
    assert post(url, "get", {"id": 1}) == (200, None)


@pytest.mark.parametrize(
    "headers, status",
    [
        ({"Origin": "https://example.org"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
        ({"Host": "example.org"}, 403),
        ({"Host": "127.0.0.1.example.org:80"}, 403),
        ({"Content_Type": "text/plain; application/json"}, 415),
        ({"Content_Type": "application/x-www-form-urlencoded"}, 415),
        ({"Host": "LOCALHOST:1", "Content_Type": "application/json; charset=utf-8"}, 200),
        ({"Host": "[::1]:1"}, 200),
    ],
)
def test_what_a_web_page_could_send_is_refused(url, headers, status):
    assert post(url, "add", {"id": "page", "text": B}, **headers)[0] == status
    assert post(url, "delete", {"id": "page"})[1] is (status == 200)


def test_a_token_guards_all_but_health(tmp_path):
    with serving(tmp_path / "i.ndb", "secret") as url:
        for given in ("", "Bearer", "Bearer secre", "Basic secret", "Bearer sécret"):
            assert post(url, "delete", {"id": 1}, Authorization=given)[0] == 401
        known = {"Authorization": "Bearer secret", "Host": "index.example.org"}
        assert post(url, "delete", {"id": 1}, **known)[0] == 200
        assert post(url, "delete", {"id": 1}, **known, Origin="https://example.org")[0] == 403
        paths = "health", "metrics", "openapi.json", "v1/terms"
        assert [urllib3.request("GET", f"{url}/{p}").status for p in paths] == [200, 401, 401, 401]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.org"])
def test_any_address_but_loopback_needs_a_token(tmp_path, monkeypatch, host):
    def refuse(address, family):
        raise OSError(0, f"would listen at {address}")

    monkeypatch.setattr(socket, "create_server", refuse)
    command = "serve", tmp_path / "i.ndb", "--host", host
    monkeypatch.setenv("NEARDUP_DB_TOKEN", " ")
    assert "needs a token" in run(*command, status=2).stderr
    assert "would listen at ('127.0.0.1', 8377)" in run(*command[:2], status=1).stderr
    monkeypatch.setenv("NEARDUP_DB_TOKEN", "secret")
    assert "would listen" in run(*command, status=1).stderr
    assert not list(tmp_path.iterdir())


def test_sigterm_finishes_the_writes_that_wait_and_a_bad_one_fails_alone(tmp_path):
    path = tmp_path / "i.ndb"
    with start("serve", path, "--port", 0, text=True) as server, ThreadPoolExecutor(6) as pool:
        try:
            url = server.stderr.readline().split()[-1]
            with Index(path) as index, index.transaction():
                writes = [("add", {"id": n, "text": text(n)}) for n in range(5)]
                writes.insert(3, ("set_meta", {"id": "absent"}))
                answers = [pool.submit(post, url, *write) for write in writes]
                while metric(url, "neardup_writes_waiting") < len(writes):
                    time.sleep(0.01)
                server.send_signal(signal.SIGTERM)
                time.sleep(0.3)
            assert [each.result()[0] for each in answers] == [200, 200, 200, 404, 200, 200]
            assert (server.wait(20), server.stderr.read()) == (0, "Stopped.\n")
        finally:
            server.kill()
    with Index(path) as index:
        assert sorted(index) == list(range(5))
