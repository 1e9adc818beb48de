"""The public `Index`: short methods that state their contracts."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from neardup_db import arguments
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.database import Database
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.lsm.upgrade import allow_aliases, finish_upgrade
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.lsm.writes import UserTransaction
from neardup_db.engine.query import collapse, containment, listing
from neardup_db.engine.query.many import Hits, search_lists
from neardup_db.engine.query.nearest import nearest
from neardup_db.engine.query.one import search_one
from neardup_db.engine.query.pairs import Pairs, cursor_of, find_pairs, first_number_after
from neardup_db.engine.query.rescoring import Fetch, Rescorer
from neardup_db.engine.write import calls, ingest, inputs
from neardup_db.engine.write.pipeline import note_committed
from neardup_db.errors import InputError, RecallWarning, SettingsError, UnknownIdError, UsageError
from neardup_db.results import (
    AddResult,
    Alias,
    Cluster,
    Document,
    Id,
    Match,
    Pair,
    Progress,
    Stats,
    StoredDocument,
    Verdict,
)
from neardup_db.settings import Settings
from neardup_db.signing import Content, Signature, Signer

if TYPE_CHECKING:
    from neardup_db.engine.upkeep.check import CheckReport

Moment = datetime | float
Fields = Mapping[Any, Any]

_POOR_RECALL = 0.9


class Index:
    """A persistent index of documents' signatures, in the folder `path`.

    It is created if missing, unless `readonly` or not `create`. `settings` are stored at creation;
    later, a conflicting one is an error. `timeout` bounds, in seconds, the wait for another writer.

    A write that returns is durable. Threads may share a handle, and it survives fork and pickle.
    Where a method takes `progress`, that is called now and then with the share done, from 0 to 1.
    Where it takes `where`, only documents whose metadata has these fields and values count.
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
        if not os.fspath(path):
            raise SettingsError("The path of the index is empty.")
        timeout = None if timeout is None else arguments.seconds("timeout", timeout)
        self._database = Database(
            Path(path), settings, readonly=readonly, create=create, timeout=timeout
        )
        self._last_signer = self._database.signer
        if not readonly:
            finish_upgrade(self._database)

    @property
    def path(self) -> Path:
        return self._database.folder.path

    @property
    def settings(self) -> Settings:
        """The settings as of now. A closed index gives those that it last saw."""
        return self._known_signer().settings

    def configure(self, **settings: Any) -> None:
        """Change `threshold`, `html_rules`, `min_features` or `aliases`, for every handle.

        Stored documents stay as they are, and so does the layout: a threshold at which that misses
        many pairs gives a `RecallWarning`.
        """

        def change(writer: Writer) -> Signer:
            writer.configure(writer.signer.settings.configured(**settings))
            return writer.signer

        self._database.require_writable()
        wanted = self.settings.configured(**settings)
        recall = wanted.layout.probability(wanted.threshold)
        if settings.get("threshold") is not None and recall < _POOR_RECALL:
            message = (
                f"The layout of this index finds at most {recall:.1%} of the pairs at "
                f"{wanted.threshold:g}. An index created with that threshold finds more."
            )
            warnings.warn(message, RecallWarning, stacklevel=2)
        if wanted.aliases:
            allow_aliases(self._database)
        self._last_signer = self._database.write(change)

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
        """Store a document, in place of any with this id.

        Content with no features is not stored: it deletes the old version, and gives False.
        Content that is too short for `min_features` changes nothing, and also gives False.
        """
        return calls.add_one(self._database, Document(id, content, meta, seen), batch)

    def add_many(
        self,
        documents: Iterable[Document | tuple[Id, Content]],
        batch: str | None = None,
        *,
        workers: int | None = None,
    ) -> AddResult:
        """`add` each of a stream, signing on `workers` threads (by default, every core).

        The stream is committed in order, a part at a time. An error's `committed` says how far.
        It may also be a table of `id` and `text`, or a pair of columns: see docs/dataframes.md.
        """
        signed = inputs.signed_documents(
            documents, self._signer, batch, workers, lambda: not len(self)
        )
        with closing(signed):
            return ingest.store_stream(self._database, signed)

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
        """Store a document unless one with another id resembles it, in one atomic step.

        An unchanged document refreshes its last-seen time. A duplicate refreshes its match's, or
        with `aliases` is remembered with its own.
        A stored id that comes back as a duplicate, or empty, is deleted; one that is too short
        for `min_features` stays as it was. In a crowd of near misses, a match must stand out.
        """
        least = None if threshold is None else self._threshold(threshold)
        document = Document(id, content, meta, seen)
        return calls.judge_one(self._database, document, batch, least, Where.of(where))

    def add_many_if_new(
        self,
        documents: Iterable[Document | tuple[Id, Content]],
        batch: str | None = None,
        *,
        threshold: float | None = None,
        where: Fields | None = None,
        workers: int | None = None,
    ) -> list[Verdict]:
        """The verdicts that `add_if_new` would give one by one, at far less cost for each.

        The stream is committed as in `add_many`. An error's `verdicts` are those that were.
        """
        least = None if threshold is None else self._threshold(threshold)
        return calls.judge_stream(self._database, documents, batch, least, Where.of(where), workers)

    def set_meta(self, id: Id, meta: Any) -> None:
        """Replace a document's metadata, and nothing else. `UnknownIdError` if there is none."""
        name, encoded = codec.encode_id(id), codec.encode_meta(meta)
        if not self._database.write(
            lambda writer: ingest.set_meta(writer, name, encoded), shared=True
        ):
            raise self._unknown(id)

    def delete(self, id: Id) -> bool:
        """Delete a document, or forget an alias. True if either was there."""
        return calls.delete_one(self._database, id)

    def delete_many(self, ids: Iterable[Id]) -> int:
        """Delete a stream of ids, committed as in `add_many`. Gives how many were there."""
        return ingest.delete_stream(self._database, ids)

    def delete_batch(self, batch: str, *, progress: Progress | None = None) -> int:
        """Delete the documents and aliases with this batch label, and count the documents."""
        pick = listing.selection(label=codec.encode_label(batch))
        return ingest.delete_where(self._database, pick, progress)

    def expire(
        self,
        not_seen_for: timedelta | float | None = None,
        *,
        before: Moment | None = None,
        progress: Progress | None = None,
    ) -> int:
        """Delete what was last seen longer ago than this (or so many seconds), or `before` then.

        Aliases go by their own times. Gives the number of documents.
        """
        if (before is None) == (not_seen_for is None):
            raise SettingsError("expire takes either not_seen_for or before.")
        return ingest.delete_where(self._database, _selection(None, not_seen_for, before), progress)

    def transaction(self) -> UserTransaction:
        """Make this thread's writes, up to 512 MiB, all or nothing. Its reads see them at once."""
        return self._database.transaction()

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
        """The stored documents similar to `content`: best first, and among equals, oldest first.

        With `fetch`, a function from an id to its document, the scores are exact.
        """
        least = None if threshold is None else self._threshold(threshold)
        limit, scope = arguments.limit(limit), Where.of(where)
        if fetch is not None:
            signer = self._signer
            rescorer = Rescorer(signer, fetch, least or signer.settings.threshold)
            candidates = self._query(content, rescorer.estimate_threshold, None, scope)
            return rescorer.matches(content, candidates, limit)
        return self._query(content, least, limit, scope)

    def query_many(
        self,
        contents: Iterable[Content],
        threshold: float | None = None,
        limit: int | None = None,
        *,
        workers: int | None = None,
        where: Fields | None = None,
    ) -> list[list[Match]]:
        """`query` for each, in order and from one snapshot, at far less cost for each."""
        if isinstance(contents, str | bytes):
            raise InputError("query_many takes a collection of documents. For one, use query.")
        least, limit, scope = self._threshold(threshold), arguments.limit(limit), Where.of(where)

        def answer(snapshot: Snapshot) -> list[list[Match]]:
            results: list[list[Match]] = []
            try:
                for queries in inputs.signed_queries(contents, snapshot.signer, workers):
                    results += search_lists(snapshot, queries, least, limit, scope)
            except Exception as error:
                note_committed(error, len(results))
                raise
            return results

        return self._database.read(answer)

    def neighbors(
        self,
        id: Id,
        threshold: float | None = None,
        limit: int | None = None,
        *,
        where: Fields | None = None,
    ) -> list[Match]:
        """`query` for a stored document, without itself. `UnknownIdError` if there is none."""
        least, limit, scope = self._threshold(threshold), arguments.limit(limit), Where.of(where)

        def answer(snapshot: Snapshot) -> list[Match]:
            _, document = snapshot.documents_named([codec.encode_id(id)])
            if not len(document):
                raise self._unknown(id)
            signature = snapshot.signatures_of(document)
            found = search_one(snapshot, signature, least, limit and limit + 1, scope)
            (own,), _ = codec.decode(document)
            return [match for match in found if match.id != own][:limit]

        return self._database.read(answer)

    def nearest(
        self, content: Content, limit: int | None = 10, *, where: Fields | None = None
    ) -> list[Match]:
        """The most similar documents, however low their similarity. It reads every sketch."""
        limit, scope, query = arguments.limit(limit), Where.of(where), self._signer.sign([content])
        return self._database.read(lambda seen: nearest(seen, query, limit, scope)).matches()

    def collapse(self, ids: Iterable[Id], threshold: float | None = None) -> list[Cluster]:
        """Group these ids, singles too, in their order: each takes the later ones that match it.

        An alias stands for its original, and an id that is not known stays alone.
        """
        if isinstance(ids, str | bytes):
            raise InputError("collapse takes a collection of ids.")
        least, named = self._threshold(threshold), collapse.named_once(ids)
        return self._database.read(lambda snapshot: collapse.collapse(snapshot, named, least))

    def containing(
        self,
        content: Content,
        threshold: float = 0.8,
        limit: int | None = None,
        *,
        where: Fields | None = None,
    ) -> list[Match]:
        """The documents that hold this share of `content`. `TooShortError` if it cannot tell."""
        return self._containment(containment.containing, content, threshold, limit, where)

    def contained_in(
        self,
        content: Content,
        threshold: float = 0.8,
        limit: int | None = None,
        *,
        where: Fields | None = None,
    ) -> list[Match]:
        """The documents of which `content` holds this share. `TooShortError` if it cannot tell."""
        return self._containment(containment.contained_in, content, threshold, limit, where)

    def pairs(
        self,
        threshold: float | None = None,
        since: str | None = None,
        *,
        fetch: Fetch | None = None,
        progress: Progress | None = None,
    ) -> Pairs:
        """Every similar pair as of now, lazily, each once and in no set order.

        Pass the result's `cursor` as `since` later, to get only the pairs that are new by then.
        """
        least, identity, cursor = self._threshold(threshold), self._database.identity, ""

        def find(snapshot: Snapshot) -> Iterator[Pair]:
            nonlocal cursor
            cursor = cursor_of(identity, snapshot)
            first = first_number_after(since, identity, snapshot)
            if fetch is None:
                return find_pairs(snapshot, least, first, progress)
            rescorer = Rescorer(snapshot.signer, fetch, least)
            candidates = find_pairs(snapshot, rescorer.estimate_threshold, first, progress)
            return rescorer.pairs(candidates)

        return Pairs(self._database.stream(find), cursor)

    def clusters(
        self,
        threshold: float | None = None,
        *,
        connected: bool = False,
        progress: Progress | None = None,
    ) -> Iterator[Cluster]:
        """Disjoint groups of two or more, lazily, whose members each match the representative.

        With `connected`, any chain of matches makes a group.
        """
        from neardup_db.engine.query.clusters import stars
        from neardup_db.engine.query.components import components

        least, find = self._threshold(threshold), components if connected else stars
        return self._database.stream(lambda snapshot: find(snapshot, least, progress))

    # Reading

    def sign(self, content: Content) -> Signature:
        """A signature, which any index with these settings takes in place of the content."""
        signer = self._known_signer()
        return signer.signature(signer.sign([content]), 0)

    def get(self, id: Id) -> StoredDocument | None:
        def describe(snapshot: Snapshot) -> StoredDocument | None:
            _, document = snapshot.documents_named([codec.encode_id(id)])
            return next(listing.describe(snapshot, document), None)

        return self._database.read(describe)

    def canonical(self, id: Id) -> Id | None:
        """The document that stands for an id: an alias's original, or a stored id itself."""
        name = codec.encode_id(id)
        return self._database.read(lambda snapshot: listing.canonical(snapshot, name))

    def aliases(self, id: Id) -> list[Id]:
        """The ids that were turned away for this document, oldest first."""
        name = codec.encode_id(id)
        return self._database.read(lambda snapshot: listing.aliases_of(snapshot, name))

    def documents(
        self,
        *,
        batch: str | None = None,
        not_seen_for: timedelta | float | None = None,
        before: Moment | None = None,
        where: Fields | None = None,
    ) -> Iterator[StoredDocument]:
        """The documents as of now, lazily and oldest first. The times are as for `expire`."""
        pick = _selection(batch, not_seen_for, before, where)
        return self._database.stream(lambda snapshot: listing.documents(snapshot, pick))

    def turned_away(
        self,
        *,
        batch: str | None = None,
        not_seen_for: timedelta | float | None = None,
        before: Moment | None = None,
    ) -> Iterator[Alias]:
        """`documents` for aliases."""
        pick = _selection(batch, not_seen_for, before)
        return self._database.stream(lambda snapshot: listing.aliases(snapshot, pick))

    def batches(self) -> dict[str, int]:
        """The number of documents under each batch label, oldest batch first."""
        return self._database.read(listing.batch_sizes)

    def stats(self) -> Stats:
        return self._database.read(listing.stats)

    def __len__(self) -> int:
        return self._database.read(lambda snapshot: snapshot.manifest.documents)

    def __contains__(self, id: Any) -> bool:
        try:
            names = [codec.encode_id(id)]
        except InputError:
            return False
        return self._database.read(lambda snapshot: len(snapshot.documents_named(names)[0]) > 0)

    def __iter__(self) -> Iterator[Id]:
        """The ids as of now, oldest first."""
        return self._database.stream(listing.ids)

    # Upkeep

    def compact(self, *, progress: Progress | None = None) -> None:
        """Rewrite the index at its smallest and fastest, while others go on reading and writing."""
        from neardup_db.engine.upkeep.compaction import compact

        compact(self._database, progress)

    def check(self, *, repair: bool = False, progress: Progress | None = None) -> CheckReport:
        """Verify all stored data. `neardup_db.check` does so for an index that will not open."""
        from neardup_db.engine.upkeep.check import check

        if repair:
            self._database.require_writable()
        return check(self.path, repair=repair, timeout=self._database.timeout, progress=progress)

    def backup(self, path: str | os.PathLike[str], *, progress: Progress | None = None) -> None:
        """Write a consistent copy, as a new index at `path`, while others go on writing."""
        from neardup_db.engine.upkeep.backup import backup

        backup(self._database, Path(path), progress)

    def merge(
        self,
        other: Index | str | os.PathLike[str],
        *,
        prefer: ingest.Preference = "newer",
        progress: Progress | None = None,
    ) -> AddResult:
        """Add the documents and aliases of an index that signs as this one does.

        Of two with one id, "newer" keeps the one seen last, and ours on a tie.
        """
        from neardup_db.engine.write.merge_index import merge_index

        if isinstance(other, Index):
            return merge_index(self._database, other._database, prefer, progress)
        with Index(other, readonly=True) as opened:
            return merge_index(self._database, opened._database, prefer, progress)

    def close(self) -> None:
        """Let go of the files. Lazy results that are already open can still be read."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[..., Index], tuple[Path]]:
        readonly, timeout = self._database.readonly, self._database.timeout
        return partial(Index, readonly=readonly, create=False, timeout=timeout), (self.path,)

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"

    @property
    def _signer(self) -> Signer:
        """The signer with the settings as of now."""
        signer = self._last_signer = self._database.read(lambda snapshot: snapshot.signer)
        return signer

    def _known_signer(self) -> Signer:
        """`_signer`, for what needs no open index."""
        with suppress(UsageError):
            return self._signer
        return self._last_signer

    def _unknown(self, id: Id) -> UnknownIdError:
        return UnknownIdError(f"{self.path} has no document with the id {id!r}.")

    def _query(
        self, content: Content, threshold: float | None, limit: int | None, where: Where | None
    ) -> list[Match]:
        def answer(snapshot: Snapshot) -> list[Match]:
            signer = snapshot.signer
            least = threshold or signer.settings.threshold
            return search_one(snapshot, signer.sign([content]), least, limit, where)

        return self._database.read(answer)

    def _containment(
        self,
        find: Callable[..., Hits],
        content: Content,
        share: float,
        limit: int | None,
        where: Fields | None,
    ) -> list[Match]:
        share, limit = arguments.threshold(share), arguments.limit(limit)
        query, scope = self._signer.sign([content]), Where.of(where)
        return self._database.read(lambda seen: find(seen, query, share, limit, scope)).matches()

    def _threshold(self, given: float | None) -> float:
        if given is None:
            return self._signer.settings.threshold
        given = arguments.threshold(given)
        self._signer.settings.require_scorable(given)
        # The layout still serves the threshold of its creation, if a higher one is configured.
        laid_out_for = self._database.signer.settings.threshold
        if given < laid_out_for and given < (own := self.settings.threshold):
            recall = self.settings.layout.probability(given)
            message = (
                f"The threshold {given:g} is below the index's own ({own:g}): the expected recall "
                f"of pairs at {given:g} is at most {recall:.1%}."
            )
            warnings.warn(message, RecallWarning, stacklevel=3)
        return given


def _selection(
    batch: str | None,
    not_seen_for: timedelta | float | None,
    before: Moment | None,
    where: Fields | None = None,
) -> listing.Selection:
    cutoffs = [] if before is None else [codec.encode_time(before)]
    if not_seen_for is not None:
        ago = int(min(arguments.seconds("not_seen_for", not_seen_for), 1e12) * 1e6)
        cutoffs.append(codec.encode_time(datetime.now(UTC)) - ago)
    label = None if batch is None else codec.encode_label(batch)
    return listing.selection(label, min(cutoffs, default=None), Where.of(where))
