"""The JSON of requests and answers. These classes check it, and describe it for OpenAPI."""

import base64
import json
import math
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgpack
import msgspec
from msgspec import Meta, Struct

from neardup_db import results
from neardup_db.bulk import decode_meta, encode_meta
from neardup_db.errors import InputError, LimitError, SettingsError
from neardup_db.results import Id, Status
from neardup_db.signing import Signature, Signer

PREFIX = "/v1/"
MAX_ITEMS = 10_000
#: Names a write, so that a second request for it gets the first one's answer.
KEY_HEADER = "Idempotency-Key"
MAX_KEY_LENGTH = 200
#: Says how the signatures of a request were made. If the index now signs otherwise, it is refused.
SIGNING_HEADER = "NearDup-Signing"
STALE_SIGNING = 412

Shape = TypeVar("Shape")
Packed = Annotated[
    bytes | None, Meta(description="The same as MessagePack, for values that JSON cannot hold.")
]
Share = Annotated[float | None, Meta(description="From 0 to 1. Default: the index's threshold.")]


class Request(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A request with no fields."""


class Content(Request, kw_only=True):
    """One of `text`, `html`, `html_bytes`, `data`, `features` and `signature`."""

    text: str | None = None
    html: str | None = None
    html_bytes: bytes | None = None
    charset: str | None = None
    select: str | None = None
    drop: str | None = None
    data: bytes | None = None
    features: list[str | int] | dict[str, float] | None = None
    signature: bytes | None = None


class Document(Content, kw_only=True):
    """An id with its content. `seen` is Unix time, or RFC 3339 with a zone."""

    id: Id
    meta: Any = None
    meta_msgpack: Packed = None
    seen: float | Annotated[datetime, Meta(tz=True)] | None = None
    source: str | None = None
    row: int | None = None


class Add(Document, kw_only=True):
    batch: str | None = None


class AddMany(Request, kw_only=True):
    documents: list[Document]
    batch: str | None = None


class Judge(Add, kw_only=True):
    threshold: Share = None
    where: dict[str, Any] | None = None
    where_msgpack: Packed = None


class JudgeMany(AddMany, kw_only=True):
    threshold: Share = None
    where: dict[str, Any] | None = None
    where_msgpack: Packed = None


class Search(Content, kw_only=True):
    limit: int | None = None
    where: dict[str, Any] | None = None
    where_msgpack: Packed = None


class Nearest(Search, kw_only=True):
    limit: int | None = 10


class Containment(Search, kw_only=True):
    threshold: float = 0.8


class Query(Search, kw_only=True):
    threshold: Share = None


class QueryMany(Request, kw_only=True):
    contents: list[Content]
    threshold: Share = None
    limit: int | None = None
    where: dict[str, Any] | None = None
    where_msgpack: Packed = None


class OneId(Request, kw_only=True):
    id: Id


class Neighbors(OneId, kw_only=True):
    threshold: Share = None
    limit: int | None = None
    where: dict[str, Any] | None = None
    where_msgpack: Packed = None


class SetMeta(OneId, kw_only=True):
    meta: Any = None
    meta_msgpack: Packed = None


class Ids(Request, kw_only=True):
    ids: list[Id]


class Collapse(Ids, kw_only=True):
    threshold: Share = None


class Batch(Request, kw_only=True):
    batch: str


class Expire(Request, kw_only=True):
    """One of `not_seen_for`, in seconds, and `before`."""

    not_seen_for: float | None = None
    before: float | Annotated[datetime, Meta(tz=True)] | None = None


class Match(Struct, omit_defaults=True):
    id: Id
    similarity: float
    meta: Any
    meta_msgpack: Packed = None

    @classmethod
    def of(cls, match: results.Match) -> "Match":
        return cls(match.id, match.similarity, *pack(match.meta))

    def result(self) -> results.Match:
        return results.Match(self.id, self.similarity, unpack(self.meta, self.meta_msgpack))


class Verdict(Struct, omit_defaults=True):
    """`meta` is the match's. `similarity` is to that, or to an updated document's old version."""

    status: Status
    duplicate_of: Id | None
    similarity: float | None
    meta: Any = None
    meta_msgpack: Packed = None

    @classmethod
    def of(cls, verdict: results.Verdict) -> "Verdict":
        if (match := verdict.match) is None:
            return cls(verdict.status, None, verdict.similarity)
        return cls(verdict.status, match.id, match.similarity, *pack(match.meta))

    def result(self) -> results.Verdict:
        if self.duplicate_of is None or self.similarity is None:
            return results.Verdict(self.status, None, self.similarity)
        match = Match(self.duplicate_of, self.similarity, self.meta, self.meta_msgpack)
        return results.Verdict(self.status, match.result())


class Stored(Struct, omit_defaults=True):
    id: Id
    signature: bytes
    batch: str | None
    added: datetime
    seen: datetime
    source: str | None
    row: int | None
    aliases: int
    meta: Any
    meta_msgpack: Packed = None

    @classmethod
    def of(cls, found: results.StoredDocument) -> "Stored":
        facts = found.batch, found.added, found.seen, found.source, found.row, found.aliases
        return cls(found.id, bytes(found.signature), *facts, *pack(found.meta))

    def result(self) -> results.StoredDocument:
        signature, meta = Signature.from_bytes(self.signature), unpack(self.meta, self.meta_msgpack)
        facts = self.batch, self.added, self.seen, self.source, self.row, self.aliases
        return results.StoredDocument(self.id, signature, meta, *facts)


class Terms(Struct):
    """What a client needs to sign and to cut its requests."""

    settings: dict[str, Any]
    max_request_bytes: int
    max_items: int


class Failure(Struct):
    """`error` names the exception. `position` is that of the item at fault, from 0."""

    error: str
    message: str
    position: int | None = None


def dumps(value: Any) -> bytes:
    # The standard library's JSON, unlike msgspec's, takes every str and int that an id can be.
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def loads(data: bytes, shape: type[Shape]) -> Shape:
    try:
        return msgspec.convert(json.loads(data), shape)
    except RecursionError:
        raise LimitError("The JSON is nested too deeply.") from None
    except (ValueError, OverflowError) as error:
        raise InputError(f"The JSON is not as expected: {str(error)[:500]}") from None


def pack(meta: Any) -> tuple[Any, bytes | None]:
    """Metadata as near as JSON gets, and as MessagePack too if that is not all of it."""
    encoded = encode_meta(meta)
    stored = decode_meta(encoded)
    plain = _plain(stored)
    return plain, None if plain == stored else encoded


def unpack(plain: Any, packed: bytes | None) -> Any:
    if packed is None:
        return plain
    try:
        return decode_meta(packed)
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise InputError(f"The MessagePack cannot be read: {error!r:.200}") from None


def checked_token(token: str | None) -> str | None:
    """The token without the white space that a file adds, or None if that leaves nothing."""
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise SettingsError("A token may have only printable ASCII characters.")
    return token or None


def signing_of(signer: Signer) -> str:
    return f"{signer.fingerprint:x}-{signer.settings.html_rules}"


def _plain(value: Any) -> Any:
    match value:
        case dict():
            return {str(_plain(key)): _plain(each) for key, each in value.items()}
        case list():
            return list(map(_plain, value))
        case bytes():
            return base64.b64encode(value).decode()
        case datetime():
            return value.isoformat()
        case float() if not math.isfinite(value):
            return None
    return value if isinstance(value, str | int | float | None) else str(value)
