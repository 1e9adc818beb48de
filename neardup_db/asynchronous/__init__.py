"""`AsyncIndex`: an index for asyncio, whose calls never block the event loop."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from neardup_db.asynchronous.workers import Workers
from neardup_db.engine.format.where import Where
from neardup_db.engine.write import calls
from neardup_db.errors import UsageError
from neardup_db.index import Fields, Index, Moment
from neardup_db.results import Document, Id, Verdict
from neardup_db.signing import Content

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _twin(
    method: Callable[Concatenate[Index, Arguments], Result], *, writes: bool = False
) -> Callable[Concatenate[AsyncIndex, Arguments], Coroutine[Any, Any, Result]]:
    """A method of `Index` as a coroutine."""

    @wraps(method)
    async def call(
        self: AsyncIndex, /, *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Result:
        def work(index: Index) -> Result:
            return method(index, *arguments, **options)

        workers = self._workers()
        return await (workers.write(None, work) if writes else workers.read(work))

    return call


class AsyncIndex:
    """An `Index` whose calls are coroutines. It takes the same arguments.

    The index is opened by `async with`, by `open`, or else by the first call. Writes are done in
    the order of their calls. Those of `add`, `add_if_new` and `delete` that wait together share a
    commit, and each fails alone if its input is bad. Reads wait for no write.

    A cancelled call that was still waiting for its turn is never done. One that had begun runs to
    its end, before any later write, and its result is dropped.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        readonly: bool = False,
        create: bool = True,
        timeout: float | None = None,
        **settings: Any,
    ) -> None:
        self.path = Path(path).absolute()
        # An empty path stays empty, for `Index` to refuse.
        where = self.path if os.fspath(path) else path
        self._open = partial(
            Index, where, readonly=readonly, create=create, timeout=timeout, **settings
        )
        self._threads = Workers(self._open)
        self._closing: asyncio.Future[None] | None = None

    async def open(self) -> Self:
        """Open or create the index now, so that a wrong path or setting shows here."""
        await self._workers().read(lambda index: None)
        return self

    async def close(self) -> None:
        """Finish the calls that were made so far, and let go of the files."""
        if self._closing is None:
            self._closing = self._workers().close()
        if not self._closing.done():
            await asyncio.shield(self._closing)

    async def __aenter__(self) -> Self:
        try:
            return await self.open()
        except BaseException:
            await self.close()
            raise

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"AsyncIndex({str(self.path)!r})"

    async def add(
        self,
        id: Id,
        content: Content,
        meta: Any = None,
        *,
        batch: str | None = None,
        seen: Moment | None = None,
    ) -> bool:
        """As `Index.add`."""
        stored: bool = await self._workers().write(_Add(batch), Document(id, content, meta, seen))
        return stored

    async def add_if_new(
        self,
        id: Id,
        content: Content,
        meta: Any = None,
        *,
        batch: str | None = None,
        seen: Moment | None = None,
        threshold: float | None = None,
        where: Fields | None = None,
    ) -> Verdict:
        """As `Index.add_if_new`."""
        item = Document(id, content, meta, seen), Where.of(where)
        verdict: Verdict = await self._workers().write(_Judge(batch, threshold), item)
        return verdict

    async def delete(self, id: Id) -> bool:
        """As `Index.delete`."""
        was_there: bool = await self._workers().write(_delete, id)
        return was_there

    add_many = _twin(Index.add_many, writes=True)
    add_many_if_new = _twin(Index.add_many_if_new, writes=True)
    delete_many = _twin(Index.delete_many, writes=True)
    delete_batch = _twin(Index.delete_batch, writes=True)
    expire = _twin(Index.expire, writes=True)
    set_meta = _twin(Index.set_meta, writes=True)

    query = _twin(Index.query)
    query_many = _twin(Index.query_many)
    neighbors = _twin(Index.neighbors)
    nearest = _twin(Index.nearest)
    collapse = _twin(Index.collapse)
    containing = _twin(Index.containing)
    contained_in = _twin(Index.contained_in)
    sign = _twin(Index.sign)
    get = _twin(Index.get)
    canonical = _twin(Index.canonical)
    aliases = _twin(Index.aliases)
    batches = _twin(Index.batches)
    stats = _twin(Index.stats)

    # These let others write meanwhile, so they take no turn among the writes.
    compact = _twin(Index.compact)
    backup = _twin(Index.backup)

    async def configure(self, **settings: Any) -> None:
        """As `Index.configure`."""
        await self._workers().write(None, lambda index: index.configure(**settings))

    async def count(self) -> int:
        """As `len(index)`."""
        return await self._workers().read(len)

    async def contains(self, id: Any) -> bool:
        """As `id in index`."""
        return await self._workers().read(lambda index: id in index)

    def _workers(self) -> Workers:
        if self._closing is not None:
            raise UsageError(f"The index {self.path} is closed.")
        if self._threads.pid != os.getpid():
            # A fork leaves the threads behind.
            self._threads = Workers(self._open)
        return self._threads


@dataclass(slots=True)
class _Add:
    label: str | None

    def __call__(self, index: Index, documents: list[Document]) -> calls.Adding:
        return calls.Adding(calls.sign(index._database, documents, self.label))


@dataclass(slots=True)
class _Judge:
    label: str | None
    threshold: float | None

    def __call__(self, index: Index, items: list[tuple[Document, Where | None]]) -> calls.Judging:
        least = None if self.threshold is None else index._threshold(self.threshold)
        batch = calls.sign(index._database, [document for document, _ in items], self.label)
        return calls.Judging(batch, least, [where for _, where in items])


def _delete(index: Index, ids: list[Id]) -> calls.Deleting:
    return calls.Deleting(ids)
