import asyncio
import inspect
import os
import threading

import pytest

from neardup_db import Html, Index, IndexNotFoundError, InputError, SettingsError, UsageError
from neardup_db.asynchronous import AsyncIndex
from tests.texts import edited, text
from tools.stress import workload


def in_loop(test):
    def run(tmp_path):
        asyncio.run(asyncio.wait_for(test(tmp_path / "index"), 60))

    return run


async def occupy(index):
    """Keep the writing thread in a call until the event is set."""
    begun, go_on = threading.Event(), threading.Event()

    def documents():
        begun.set()
        go_on.wait()
        yield "slow", text(99)

    task = asyncio.ensure_future(index.add_many(documents()))
    await asyncio.to_thread(begun.wait)
    return task, go_on


@pytest.mark.parametrize("name", ["add", "add_if_new", "delete", "configure", "query", "__init__"])
def test_arguments_are_those_of_index(name):
    ours, theirs = (inspect.signature(getattr(kind, name)) for kind in (AsyncIndex, Index))
    assert ours.parameters == theirs.parameters


@in_loop
async def test_waiting_calls_share_a_commit_in_order_and_fail_alone(path):
    async with AsyncIndex(path) as index:
        slow, go_on = await occupy(index)
        calls = asyncio.gather(
            index.add_if_new("a", Html(f"<p>{text(1)}</p>"), {"site": 1}),
            index.add_if_new("bad", 7),
            index.add_if_new("b", edited(text(1)), where={"site": 1}),
            index.add_if_new("c", text(1), where={"site": 2}),
            index.add_if_new("d", text(2), threshold=7),
            index.delete("a"),
            index.delete(None),
            index.add("e", text(3), batch="late"),
            return_exceptions=True,
        )
        # Neither the loop nor a read waits for the writes.
        assert await index.query(text(1)) == []
        go_on.set()
        a, bad, b, c, d, deleted, no_id, e = await calls
        assert (a.status, b.match.id, c.status, deleted, e) == ("new", "a", "new", True, True)
        assert list(map(type, (bad, d, no_id))) == [InputError, SettingsError, InputError]
        assert (await slow).added == 1
        assert (await index.count(), await index.contains("c")) == (3, True)
    with Index(path) as index:
        assert index._database.read(lambda snapshot: snapshot.manifest.commits) == 2


@in_loop
async def test_a_cancelled_call_is_done_wholly_or_not_at_all(path):
    async with AsyncIndex(path) as index:
        begun, go_on = await occupy(index)
        waiting, kept = (asyncio.ensure_future(index.add(n, text(n))) for n in range(2))
        await asyncio.sleep(0)
        begun.cancel()
        waiting.cancel()
        go_on.set()
        assert await kept
    assert list(Index(path)) == ["slow", 1]


@in_loop
async def test_close_finishes_the_calls_before_it_and_refuses_later_ones(path):
    index = AsyncIndex(path)
    assert not path.exists()
    calls = [asyncio.ensure_future(index.add(n, text(n))) for n in range(5)]
    await asyncio.sleep(0)
    await asyncio.gather(index.close(), index.close())
    assert len(Index(path)) == 5
    assert all(await asyncio.gather(*calls))
    with pytest.raises(UsageError, match="closed"):
        await index.query(text(1))


@in_loop
async def test_an_index_that_cannot_be_opened_fails_each_call(path):
    index = AsyncIndex(path, create=False)
    for call in (index.open(), index.add("a", text(1)), index.expire(1)):
        with pytest.raises(IndexNotFoundError):
            await call
    await index.close()


def test_it_serves_one_loop_after_another_and_a_forked_child(tmp_path):
    index = AsyncIndex(tmp_path)
    assert asyncio.run(index.add("parent", text(1)))
    child = workload.fork(lambda: not asyncio.run(index.add(os.getpid(), text(2))))
    assert workload.wait(child) == 0
    assert asyncio.run(index.contains(child))
    asyncio.run(index.close())
