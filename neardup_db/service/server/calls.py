"""The calls that the server offers, each named and described as the method of `Index`.

A call first checks and signs its request, and gives the work that is left. For a write, only that
work is done under the write lock.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, TypeVar, get_args, get_type_hints

from neardup_db import arguments
from neardup_db.bulk import encode_id, encode_meta, encode_time
from neardup_db.errors import InputError, LimitError
from neardup_db.index import Index
from neardup_db.results import AddResult, Cluster, Document, Id, Match
from neardup_db.service import wire
from neardup_db.signing import Signature
from neardup_db.signing.html import Html

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[], Result]
Scoped = (
    wire.Judge | wire.JudgeMany | wire.Query | wire.QueryMany | wire.Neighbors | wire.Containment
)
Prepare = TypeVar("Prepare", bound=Callable[..., Any])


@dataclass(frozen=True)
class Call:
    name: str
    summary: str
    writes: bool
    request: type[wire.Request]
    answer: Any
    prepare: Callable[[Index, Any], Work[Any]]

    @property
    def method(self) -> str:
        return "GET" if self.request is wire.Request else "POST"


CALLS: list[Call] = []


def _offer(writes: bool, prepare: Prepare) -> Prepare:
    hints = get_type_hints(prepare)
    shapes = hints["request"], get_args(hints["return"])[-1]
    CALLS.append(Call(prepare.__name__, prepare.__doc__ or "", writes, *shapes, prepare))
    return prepare


def _write(prepare: Prepare) -> Prepare:
    return _offer(True, prepare)


def _read(prepare: Prepare) -> Prepare:
    return _offer(False, prepare)


@_write
def add_if_new(index: Index, request: wire.Judge) -> Work[wire.Verdict]:
    """Store a document unless one with another id resembles it."""
    document, scope = _document(index, request), _scope(request)
    return lambda: wire.Verdict.of(index.add_many_if_new([document], request.batch, **scope)[0])


@_write
def add_many_if_new(index: Index, request: wire.JudgeMany) -> Work[list[wire.Verdict]]:
    """The verdict on each document in turn."""
    documents, scope = _each(partial(_document, index), request.documents), _scope(request)
    judge = partial(index.add_many_if_new, documents, request.batch, **scope)
    return lambda: list(map(wire.Verdict.of, judge()))


@_write
def add(index: Index, request: wire.Add) -> Work[bool]:
    """Store a document, in place of any with its id. False if it is empty or too short."""
    document = _document(index, request)

    def work() -> bool:
        result = index.add_many([document], request.batch)
        return bool(result.added or result.replaced)

    return work


@_write
def add_many(index: Index, request: wire.AddMany) -> Work[AddResult]:
    """Store each document."""
    documents = _each(partial(_document, index), request.documents)
    return lambda: index.add_many(documents, request.batch)


@_write
def set_meta(index: Index, request: wire.SetMeta) -> Work[None]:
    """Replace a document's metadata, and nothing else."""
    return lambda: index.set_meta(request.id, wire.unpack(request.meta, request.meta_msgpack))


@_write
def delete(index: Index, request: wire.OneId) -> Work[bool]:
    """Delete a document. True if it was there."""
    return lambda: index.delete(request.id)


@_write
def delete_many(index: Index, request: wire.Ids) -> Work[int]:
    """Delete documents, and give how many were there."""
    _each(encode_id, request.ids)
    return lambda: index.delete_many(request.ids)


@_write
def delete_batch(index: Index, request: wire.Batch) -> Work[int]:
    """Delete the documents with a batch label, and give their number."""
    return lambda: index.delete_batch(request.batch)


@_write
def expire(index: Index, request: wire.Expire) -> Work[int]:
    """Delete the documents that were last seen too long ago, and give their number."""
    return lambda: index.expire(request.not_seen_for, before=request.before)


@_read
def query(index: Index, request: wire.Query) -> Work[list[wire.Match]]:
    """The stored documents that are similar, best first."""
    signature = _sign(index, request)
    return lambda: _matches(index.query(signature, limit=request.limit, **_scope(request)))


@_read
def query_many(index: Index, request: wire.QueryMany) -> Work[list[list[wire.Match]]]:
    """The matches of each content."""
    signatures = _each(partial(_sign, index), request.contents)
    search = partial(index.query_many, signatures, limit=request.limit, **_scope(request))
    return lambda: list(map(_matches, search()))


@_read
def neighbors(index: Index, request: wire.Neighbors) -> Work[list[wire.Match]]:
    """The matches of a stored document, without itself."""
    return lambda: _matches(index.neighbors(request.id, limit=request.limit, **_scope(request)))


@_read
def nearest(index: Index, request: wire.Nearest) -> Work[list[wire.Match]]:
    """The most similar documents at any similarity, by a scan."""
    signature, where = _sign(index, request), wire.unpack(request.where, request.where_msgpack)
    return lambda: _matches(index.nearest(signature, request.limit, where=where))


@_read
def containing(index: Index, request: wire.Containment) -> Work[list[wire.Match]]:
    """The documents that hold this share of the content."""
    signature = _sign(index, request)
    return lambda: _matches(index.containing(signature, limit=request.limit, **_scope(request)))


@_read
def contained_in(index: Index, request: wire.Containment) -> Work[list[wire.Match]]:
    """The documents of which the content holds this share."""
    signature = _sign(index, request)
    return lambda: _matches(index.contained_in(signature, limit=request.limit, **_scope(request)))


@_read
def collapse(index: Index, request: wire.Collapse) -> Work[list[Cluster]]:
    """These ids in groups of near-duplicates, each led by its first."""
    _each(encode_id, request.ids)
    return lambda: index.collapse(request.ids, request.threshold)


@_read
def get(index: Index, request: wire.OneId) -> Work[wire.Stored | None]:
    """All that is kept of a document, or null."""
    return lambda: None if (found := index.get(request.id)) is None else wire.Stored.of(found)


@_read
def canonical(index: Index, request: wire.OneId) -> Work[Id | None]:
    """The stored document that an id stands for, or null."""
    return lambda: index.canonical(request.id)


@_read
def aliases(index: Index, request: wire.OneId) -> Work[list[Id]]:
    """The ids that were turned away for a document, oldest first."""
    return lambda: index.aliases(request.id)


@_read
def count(index: Index, request: wire.Request) -> Work[int]:
    """The number of documents."""
    return lambda: len(index)


@_read
def batches(index: Index, request: wire.Request) -> Work[dict[str, int]]:
    """The number of documents under each batch label."""
    return index.batches


@_read
def stats(index: Index, request: wire.Request) -> Work[dict[str, Any]]:
    """The totals and the settings."""
    return lambda: asdict(totals := index.stats()) | {"settings": totals.settings.to_dict()}


def _matches(matches: list[Match]) -> list[wire.Match]:
    return list(map(wire.Match.of, matches))


def _scope(request: Scoped) -> dict[str, Any]:
    least = None if request.threshold is None else arguments.threshold(request.threshold)
    return {"threshold": least, "where": wire.unpack(request.where, request.where_msgpack)}


def _each(convert: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    if len(items) > wire.MAX_ITEMS:
        raise LimitError(f"A request may have at most {wire.MAX_ITEMS:,} items.")
    converted: list[Result] = []
    for position, item in enumerate(items):
        try:
            converted.append(convert(item))
        except InputError as error:
            error.position = position
            raise
    return converted


def _document(index: Index, given: wire.Document) -> Document:
    meta = wire.unpack(given.meta, given.meta_msgpack)
    encode_id(given.id), encode_meta(meta), encode_time(given.seen or 0)
    return Document(given.id, _sign(index, given), meta, given.seen, given.source, given.row)


def _sign(index: Index, given: wire.Content) -> Signature:
    pages = [each for each in (given.html, given.html_bytes) if each is not None]
    contents: list[Any] = [given.text, given.data, given.features]
    contents += [Html(each, given.charset, select=given.select, drop=given.drop) for each in pages]
    contents.append(None if given.signature is None else Signature.from_bytes(given.signature))
    if len(contents := [each for each in contents if each is not None]) != 1:
        raise InputError("Give one of text, html, html_bytes, data, features and signature.")
    if not pages and (given.charset or given.select or given.drop):
        raise InputError("charset, select and drop go with html or html_bytes.")
    return index.sign(contents[0])
