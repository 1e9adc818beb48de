"""Holds the server to its promises: kills it under load, and races clients through it.

    python -m tools.stress.server --kills 200 --texts 2000

Through every kill, each call must give the answer that it would have had with no kill, and in the
end the index must hold exactly what was acknowledged.
"""

import multiprocessing
import random
import re
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import click
import urllib3

from neardup_db import Index, RemoteIndex, check
from neardup_db.service.server.running import serve

CLIENTS = 4
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([serve.__module__, RemoteIndex.__module__, Index.__module__])


class Server:
    """A server in a process of its own, on loopback, that comes back on the same port."""

    def __init__(self, path: Path) -> None:
        self._path, self._port = path, 0
        self.start()

    def start(self) -> None:
        receiver, sender = _CONTEXT.Pipe(duplex=False)
        run = partial(serve, host="127.0.0.1", token=None, max_request_bytes=1 << 20)
        arguments = {"path": self._path, "port": self._port, "on_ready": sender.send}
        self._process = _CONTEXT.Process(target=run, kwargs=arguments)
        self._process.start()
        sender.close()
        self.url: str = receiver.recv()
        self._port = int(self.url.rpartition(":")[2])

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def metric(self, name: str) -> int:
        page = urllib3.request("GET", f"{self.url}/metrics").data.decode()
        return int(sum(map(float, re.findall(rf"^neardup_{name}\b.* (\S+)$", page, re.MULTILINE))))


def text_of(seed: object) -> str:
    chance = random.Random(str(seed))
    return " ".join(f"w{chance.randrange(10**7)}" for _ in range(40))


def work(url: str, client: int, stop: threading.Event) -> tuple[dict[str, str], int]:
    """Write until told to stop. Gives what must be stored, and the number of calls."""
    chance, calls = random.Random(client), 0
    stored: dict[str, str] = {}
    with RemoteIndex(url, retries=1000) as index:
        while not stop.is_set():
            calls, id = calls + 1, f"{client}-{calls}"
            old = chance.choice(list(stored)) if stored else None
            match chance.randrange(5) if old else 0:
                case 0:
                    stored[id] = text_of(id)
                    assert index.add_if_new(id, stored[id], {"text": stored[id]}).status == "new"
                case 1 if old:
                    stored[old] = text_of(id)
                    assert index.add_if_new(old, stored[old]).status == "updated"
                case 2 if old:
                    del stored[old]
                    assert index.delete(old)
                case 3:
                    stored[id] = text_of(id)
                    verdicts = index.add_many_if_new([(id, stored[id]), ("copy", stored[id])])
                    assert [verdict.status for verdict in verdicts] == ["new", "duplicate"]
                case _:
                    batch = {f"{id}-{n}": text_of((id, n)) for n in range(3)}
                    stored |= batch
                    assert index.add_many(batch.items()).added == len(batch)
    return stored, calls


def kill_under_load(path: Path, kills: int) -> dict[str, int]:
    chance, stop, replays = random.Random(0), threading.Event(), 0
    with closing(Server(path)) as server, ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(work, server.url, client, stop) for client in range(CLIENTS)]
        try:
            for _ in range(kills):
                while server.metric("verdicts_total") < 10 and not any(c.done() for c in clients):
                    time.sleep(0.02)
                replays += server.metric("replays_total")
                time.sleep(chance.uniform(0, 0.03))
                server.close()
                server.start()
        finally:
            stop.set()
        results = [client.result() for client in clients]
    expected = {id: text for stored, _ in results for id, text in stored.items()}
    with Index(path, readonly=True) as index:
        found = {document.id: document.signature for document in index.documents()}
        assert found == {id: index.sign(text) for id, text in expected.items()}
    assert check(path).ok
    calls = sum(calls for _, calls in results)
    return {"kills": kills, "calls": calls, "documents": len(found), "replayed": replays}


def _judge_all(url: str, texts: int, start: threading.Barrier, client: int) -> None:
    with RemoteIndex(url) as index:
        start.wait()
        new = [
            n for n in range(texts) if index.add_if_new(f"{client}/{n}", text_of(n)).match is None
        ]
        index.add(f"result {client}", f"result {client}", new)


def race(path: Path, texts: int) -> dict[str, int]:
    """Every process judges the same texts in the same order, under ids of its own."""
    with closing(Server(path)) as server:
        judge = partial(_judge_all, server.url, texts, _CONTEXT.Barrier(CLIENTS))
        clients = [_CONTEXT.Process(target=judge, args=[n]) for n in range(CLIENTS)]
        for client in clients:
            client.start()
        for client in clients:
            client.join()
            assert client.exitcode == 0
    with Index(path, readonly=True) as index:
        won = [each.meta for each in index.documents() if str(each.id).startswith("result")]
        assert len(index) == texts + CLIENTS
    assert Counter(n for new in won for n in new) == Counter(range(texts))
    return {f"new for client {client}": len(new) for client, new in enumerate(won)}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--kills", default=200)
@click.option("--texts", default=2000)
def main(kills: int, texts: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        click.echo(race(Path(folder, "race.ndb"), texts))
        click.echo(kill_under_load(Path(folder, "kills.ndb"), kills))


if __name__ == "__main__":
    main()
