"""`RemoteIndex`: the calls of `Index`, answered by a server."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, Self

from neardup_db import arguments
from neardup_db.bulk import Fetch, Rescorer, encode_label
from neardup_db.errors import InputError, RecallWarning, SettingsError
from neardup_db.extras import require
from neardup_db.index import Fields, Moment
from neardup_db.layout import whole_number
from neardup_db.results import (
    AddResult,
    Cluster,
    Document,
    Id,
    Match,
    Stats,
    StoredDocument,
    Verdict,
)
from neardup_db.settings import Settings
from neardup_db.signing import Content, Signature
from neardup_db.signing.html import Html

# Without the extra this class can be imported, and making one says what to install.
with suppress(ImportError):
    from neardup_db.service import wire
    from neardup_db.service.connection import Connection
    from neardup_db.service.sending import Sender, packed, plain_id, plain_time


class RemoteIndex:
    """The index that `neardup-db serve` has at `url`. Its methods are those of `Index`.

    Documents are signed here, so no text leaves this process. A request that gets no answer within
    `timeout` seconds is sent up to `retries` more times, and a write is still done only once. The
    index must have the given `settings`. Threads may share a handle, which survives fork and
    pickle.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        timeout: float | None = 60,
        retries: int = 12,
        **settings: Any,
    ) -> None:
        for module in ("msgspec", "urllib3"):
            require(module, "client", "RemoteIndex")
        timeout = None if timeout is None else arguments.seconds("timeout", timeout)
        if timeout == 0:
            raise SettingsError("timeout must be above 0: it is the wait for an answer.")
        retries = whole_number("retries", retries, 0, 10**6)
        self._connection = Connection(url, token, timeout, retries)
        self._sender = Sender(self._connection)
        self._sender.terms.signer.settings.require(**settings)

    @property
    def url(self) -> str:
        return self._connection.url

    @property
    def settings(self) -> Settings:
        """The settings as of now."""
        return self._sender.fresh_terms().signer.settings

    # Writing

    def add(
        self,
        id: Id,
        content: Content,
        meta: Any = None,
        *,
        batch: str | None = None,
        seen: Moment | None = None,
    ) -> bool:
        document, fields = Document(id, content, meta, seen), _label(batch)
        return bool(
            self._sender.signed("add", lambda by: by.document(document) | fields, bool, True)
        )

    def add_many(
        self,
        documents: Iterable[Document | tuple[Id, Content]],
        batch: str | None = None,
        *,
        workers: int | None = None,
    ) -> AddResult:
        answers = self._sender.stream("add_many", "documents", documents, _label(batch), AddResult)
        return sum(answers, AddResult())

    def add_if_new(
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
        document = Document(id, content, meta, seen)
        fields = _label(batch) | self._scope(threshold, None, where)
        verdict: wire.Verdict = self._sender.signed(
            "add_if_new", lambda by: by.document(document) | fields, wire.Verdict, True
        )
        return verdict.result()

    def add_many_if_new(
        self,
        documents: Iterable[Document | tuple[Id, Content]],
        batch: str | None = None,
        *,
        threshold: float | None = None,
        where: Fields | None = None,
        workers: int | None = None,
    ) -> list[Verdict]:
        fields, shape = _label(batch) | self._scope(threshold, None, where), list[wire.Verdict]
        verdicts: list[Verdict] = []
        try:
            for answer in self._sender.stream(
                "add_many_if_new", "documents", documents, fields, shape
            ):
                verdicts += (each.result() for each in answer)
        except Exception as error:
            vars(error)["verdicts"] = verdicts
            raise
        return verdicts

    def set_meta(self, id: Id, meta: Any) -> None:
        self._sender.ask(
            "set_meta", {"id": plain_id(id), **packed("meta", meta)}, None, writes=True
        )

    def delete(self, id: Id) -> bool:
        return bool(self._sender.ask("delete", {"id": plain_id(id)}, bool, writes=True))

    def delete_many(self, ids: Iterable[Id]) -> int:
        return sum(self._sender.stream("delete_many", "ids", _many("delete_many", ids), {}, int))

    def delete_batch(self, batch: str) -> int:
        encode_label(batch)
        return int(self._sender.ask("delete_batch", {"batch": batch}, int, writes=True))

    def expire(
        self, not_seen_for: timedelta | float | None = None, *, before: Moment | None = None
    ) -> int:
        age = None if not_seen_for is None else arguments.seconds("not_seen_for", not_seen_for)
        fields = {"not_seen_for": age, "before": plain_time(before)}
        return int(self._sender.ask("expire", fields, int, writes=True))

    # Searching

    def query(
        self,
        content: Content,
        threshold: float | None = None,
        limit: int | None = None,
        *,
        fetch: Fetch | None = None,
        where: Fields | None = None,
    ) -> list[Match]:
        scope = self._scope(threshold, limit, where)
        if fetch is None:
            return self._search("query", content, scope)
        signer = self._sender.fresh_terms().signer
        rescorer = Rescorer(signer, fetch, scope["threshold"] or signer.settings.threshold)
        wide = scope | {"threshold": max(rescorer.estimate_threshold, 1e-9), "limit": None}
        return rescorer.matches(content, self._search("query", content, wide), scope["limit"])

    def query_many(
        self,
        contents: Iterable[Content],
        threshold: float | None = None,
        limit: int | None = None,
        *,
        workers: int | None = None,
        where: Fields | None = None,
    ) -> list[list[Match]]:
        scope, shape = self._scope(threshold, limit, where), list[list[wire.Match]]
        answers = self._sender.stream(
            "query_many", "contents", _many("query_many", contents), scope, shape
        )
        return [_matches(each) for answer in answers for each in answer]

    def neighbors(
        self,
        id: Id,
        threshold: float | None = None,
        limit: int | None = None,
        *,
        where: Fields | None = None,
    ) -> list[Match]:
        fields = {"id": plain_id(id), **self._scope(threshold, limit, where)}
        return _matches(self._sender.ask("neighbors", fields, list[wire.Match]))

    def nearest(
        self, content: Content, limit: int | None = 10, *, where: Fields | None = None
    ) -> list[Match]:
        # On the wire, no limit is the default of 10.
        most = len(self) if limit is None else limit
        return self._search("nearest", content, self._scope(None, most, where))

    def containing(
        self,
        content: Content,
        threshold: float = 0.8,
        limit: int | None = None,
        *,
        where: Fields | None = None,
    ) -> list[Match]:
        share = {"threshold": arguments.threshold(threshold)}
        return self._search("containing", content, self._scope(None, limit, where) | share)

    def contained_in(
        self,
        content: Content,
        threshold: float = 0.8,
        limit: int | None = None,
        *,
        where: Fields | None = None,
    ) -> list[Match]:
        share = {"threshold": arguments.threshold(threshold)}
        return self._search("contained_in", content, self._scope(None, limit, where) | share)

    def collapse(self, ids: Iterable[Id], threshold: float | None = None) -> list[Cluster]:
        fields = {"ids": list(map(plain_id, _many("collapse", ids)))}
        fields |= self._scope(threshold, None, None)
        return list(self._sender.ask("collapse", fields, list[Cluster]))

    # Reading

    def sign(self, content: Content) -> Signature:
        # Of all that `configure` changes, only the rules for HTML bear on signing.
        signer = (
            self._sender.fresh_terms() if isinstance(content, Html) else self._sender.terms
        ).signer
        return signer.signature(signer.sign([content]), 0)

    def get(self, id: Id) -> StoredDocument | None:
        found: wire.Stored | None = self._sender.ask(
            "get", {"id": plain_id(id)}, wire.Stored | None
        )
        return None if found is None else found.result()

    def canonical(self, id: Id) -> Id | None:
        found: Id | None = self._sender.ask("canonical", {"id": plain_id(id)}, Id | None)
        return found

    def aliases(self, id: Id) -> list[Id]:
        return list(self._sender.ask("aliases", {"id": plain_id(id)}, list[Id]))

    def batches(self) -> dict[str, int]:
        return dict(self._connection.ask("batches", None, dict[str, int]))

    def stats(self) -> Stats:
        totals = self._connection.ask("stats", None, dict[str, Any])
        known = {name: totals[name] for name in Stats.__slots__ if name in totals}
        known["settings"] = Settings.from_dict(known["settings"])
        return Stats(**known)

    def __len__(self) -> int:
        return int(self._connection.ask("count", None, int))

    def __contains__(self, id: Any) -> bool:
        try:
            return self.get(id) is not None
        except InputError:
            return False

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[..., RemoteIndex], tuple[str, str | None]]:
        way = self._connection
        return partial(RemoteIndex, timeout=way.timeout, retries=way.retries), (way.url, way.token)

    def __repr__(self) -> str:
        return f"RemoteIndex({self.url!r})"

    def _search(self, call: str, content: Content, scope: dict[str, Any]) -> list[Match]:
        found = self._sender.signed(
            call, lambda by: by.content(content) | scope, list[wire.Match], False
        )
        return _matches(found)

    def _scope(
        self, threshold: float | None, limit: int | None, where: Fields | None
    ) -> dict[str, Any]:
        if threshold is not None:
            threshold = arguments.threshold(threshold)
            if threshold < (own := self._sender.terms.signer.settings).threshold:
                message = (
                    f"The threshold {threshold:g} is below the index's own ({own.threshold:g}): "
                    f"the expected recall is at most {own.layout.probability(threshold):.1%}."
                )
                warnings.warn(message, RecallWarning, stacklevel=3)
        if where is not None and not isinstance(where, Mapping):
            raise SettingsError(f"where must be a dict of fields and values, not {where!r:.80}.")
        fields = {"threshold": threshold, "limit": arguments.limit(limit)}
        try:
            return fields | packed("where", dict(where) if where else None)
        except InputError as error:
            raise SettingsError(f"where holds what no metadata can. {error}") from error


def _label(batch: str | None) -> dict[str, Any]:
    if batch is not None:
        encode_label(batch)
    return {"batch": batch}


def _many(call: str, items: Iterable[Any]) -> Iterable[Any]:
    if isinstance(items, str | bytes):
        raise InputError(f"{call} takes a collection, not one {type(items).__name__}.")
    return items


def _matches(found: list[wire.Match]) -> list[Match]:
    return [each.result() for each in found]
