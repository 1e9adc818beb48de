"""A write that is sent twice is done once, and the client says what went wrong."""

import pickle
import random
import subprocess
import sys

import pytest

from neardup_db import (
    Index,
    LimitError,
    LockTimeoutError,
    ReadOnlyError,
    RemoteIndex,
    SettingsError,
    StorageError,
)
from neardup_db.service.server import receipts
from tests.cli.commands import ROOT
from tests.service.support import post, serving
from tests.texts import text

A, B = text(1), text(2)


def test_the_client_gets_the_first_answer_when_a_gateway_loses_it(tmp_path):
    seen = set()

    def gateway(app):
        async def losing(scope, receive, send):
            async def lose(message):
                await send(message | {"status": 502} if "status" in message else message)

            key = dict(scope.get("headers", ())).get(b"idempotency-key")
            is_first = key and key not in seen
            seen.add(key)
            await app(scope, receive, lose if is_first else send)

        return losing

    with serving(tmp_path / "i.ndb", wrap=gateway) as url, RemoteIndex(url) as index:
        assert index.add_if_new("a", A).status == "new"
        assert index.add_many([("b", B)], "batch").added == 1
        assert (index.delete("a"), index.delete_batch("batch")) == (True, 1)
        assert len(seen - {None}) == 4
        with (
            RemoteIndex(url, retries=0) as once,
            pytest.raises(StorageError, match="may or may not"),
        ):
            once.delete("a")


def test_receipts_outlive_the_server_and_reach_others(tmp_path, monkeypatch):
    monkeypatch.setattr(receipts, "RING", 4)
    monkeypatch.setattr(receipts, "_MOST_NOTE_BYTES", 1000)
    path, a = tmp_path / "i.ndb", {"id": "a", "text": A}
    with serving(path) as other:
        with serving(path) as url:
            for n in range(6):
                post(url, "delete", {"id": n}, Idempotency_Key=f"old {n}")
            assert post(url, "add_if_new", a, Idempotency_Key="add")[1]["status"] == "new"
            assert post(url, "delete", {"id": "a"}, Idempotency_Key="delete") == (200, True)
            post(url, "add", a | {"meta": random.Random(0).randbytes(2000).hex()})
            assert post(url, "add_if_new", a | {"id": "b"}, Idempotency_Key="large")[0] == 200
        assert post(other, "delete", {"id": "a"}, Idempotency_Key="delete") == (200, True)
    with serving(path) as url:
        stale = {"NearDup_Signing": "other settings"}
        assert post(url, "add_if_new", a, Idempotency_Key="add", **stale)[1]["status"] == "new"
        assert post(url, "add_if_new", a, Idempotency_Key="another", **stale)[0] == 412
        assert post(url, "delete", {"id": "a"}, Idempotency_Key="delete") == (200, True)
        assert post(url, "delete", {"id": "b"}, Idempotency_Key="delete")[0] == 400
        lost = post(url, "add_if_new", a | {"id": "b"}, Idempotency_Key="large")
        assert "was done" in lost[1]["message"]
    with Index(path) as index:
        assert list(index) == ["a"] and index.check().ok


def test_failures_are_our_errors(tmp_path):
    path = tmp_path / "i.ndb"
    with serving(path, "secret", 2000, timeout=0.01) as url, Index(path) as local:
        index = pickle.loads(pickle.dumps(RemoteIndex(url, "secret\n", retries=1)))
        assert "secret" not in repr(index)
        with pytest.raises(SettingsError, match="token"):
            RemoteIndex(url)
        with pytest.raises(SettingsError, match="width=5"):
            RemoteIndex(url, "secret", width=3)
        with pytest.raises(SettingsError, match="URL"):
            RemoteIndex("seen.ndb")
        with pytest.raises(LimitError, match="2,000 bytes"):
            index.add("a", A, "x" * 2000)
        with local.transaction(), pytest.raises(LockTimeoutError):
            index.add("a", A)
    with pytest.raises(StorageError, match="does not answer"):
        index.query(A)
    with serving(path, readonly=True) as url, RemoteIndex(url) as index:
        assert index.query(A) == []
        with pytest.raises(ReadOnlyError):
            index.add("a", A)


def test_kills_and_races():
    command = [sys.executable, "-m", "tools.stress.server", "--kills", "3", "--texts", "30"]
    assert "'kills': 3" in subprocess.check_output(command, cwd=ROOT, text=True, timeout=120)
