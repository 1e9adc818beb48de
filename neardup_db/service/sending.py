"""The client's requests: signed here, and cut to the server's limits."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from neardup_db.bulk import decode_time, encode_id, encode_time, pipeline
from neardup_db.errors import InputError, LimitError
from neardup_db.results import Document, Id
from neardup_db.service import wire
from neardup_db.service.connection import Connection, StaleSigningError
from neardup_db.settings import Settings
from neardup_db.signing import Content, Signer

Item = TypeVar("Item")
# A wrong URL should show at once.
_FIRST_RETRIES = 3
# Larger requests are no faster, and keep other clients waiting for the lock.
_MOST_ITEMS, _MOST_BYTES = 2000, 4 << 20


@dataclass(frozen=True)
class Terms:
    """How the server's index signs, and how much a request may hold."""

    signer: Signer
    most_bytes: int
    most_items: int

    @classmethod
    def of(cls, terms: wire.Terms, known: "Terms | None") -> "Terms":
        settings = Settings.from_dict(terms.settings)
        signer = known.signer if known and known.signer.settings == settings else Signer(settings)
        return cls(signer, terms.max_request_bytes, terms.max_items)

    def content(self, content: Content) -> dict[str, Any]:
        return {"signature": bytes(self.signer.signature(self.signer.sign([content]), 0))}

    def document(self, item: Document | tuple[Id, Content]) -> dict[str, Any]:
        if isinstance(item, tuple | list) and len(item) == 2:
            item = Document(*item)
        if not isinstance(item, Document):
            raise InputError(
                f"A document is an (id, content) pair or a Document, not {type(item).__name__}."
            )
        fields = {"id": plain_id(item.id), "seen": plain_time(item.seen), "source": item.source}
        fields |= {"row": item.row, **packed("meta", item.meta)}
        return without_none(fields) | self.content(item.content)

    def is_full(self, items: int, size: int) -> bool:
        """Whether a request of so many items and bytes is past what one should have."""
        most_bytes = min(self.most_bytes // 2, _MOST_BYTES)
        return items > min(self.most_items, _MOST_ITEMS) or size > most_bytes


class Sender:
    """What makes the requests of one client, by the `terms` that it last fetched."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        retries = min(connection.retries, _FIRST_RETRIES)
        self.terms = Terms.of(connection.ask("terms", None, wire.Terms, retries=retries), None)

    def fresh_terms(self) -> Terms:
        terms = self.terms = Terms.of(self._connection.ask("terms", None, wire.Terms), self.terms)
        return terms

    def _send(self, call: str, body: bytes, shape: Any, writes: bool, by: Terms | None) -> Any:
        if len(body) > (most := self.terms.most_bytes):
            raise LimitError(
                f"A request to {self._connection.url} may have at most {most:,} bytes."
            )
        signing = wire.signing_of(by.signer) if by else None
        return self._connection.ask(call, body, shape, writes=writes, signing=signing)

    def ask(self, call: str, fields: dict[str, Any], shape: Any, *, writes: bool = False) -> Any:
        return self._send(call, wire.dumps(without_none(fields)), shape, writes, None)

    def signed(
        self, call: str, fields: Callable[[Terms], dict[str, Any]], shape: Any, writes: bool
    ) -> Any:
        """Make a request with one signature, and make it again if the settings have changed."""

        def send(by: Terms) -> Any:
            return self._send(call, wire.dumps(without_none(fields(by))), shape, writes, by)

        try:
            return send(self.terms)
        except StaleSigningError:
            return send(self.fresh_terms())

    def stream(
        self, call: str, name: str, items: Iterable[Any], fields: dict[str, Any], shape: Any
    ) -> Iterator[Any]:
        """The answer for each piece. As in `Index`, all of a stream is signed as at its start."""
        done = 0
        try:
            terms = self.fresh_terms()
            forms: dict[str, Callable[[Any], Any]]
            forms = {"documents": terms.document, "contents": terms.content, "ids": plain_id}
            for piece in pieces(items, lambda item: wire.dumps(forms[name](item)), terms.is_full):
                body = with_list(fields, name, piece)
                yield self._send(call, body, shape, name != "contents", None)
                done += len(piece)
        except Exception as error:
            pipeline.note_committed(error, done)
            raise


def pieces(
    items: Iterable[Item], encode: Callable[[Item], bytes], is_full: Callable[[int, int], bool]
) -> Iterator[list[bytes]]:
    """The encoded items, a request at a time. Those before a bad one are given before its error."""
    piece: list[bytes] = []
    size = 0
    try:
        for encoded in map(encode, items):
            if piece and is_full(len(piece) + 1, size + len(encoded)):
                yield piece
                piece, size = [], 0
            piece.append(encoded)
            size += len(encoded) + 1
    except Exception:
        if piece:
            yield piece
        raise
    if piece:
        yield piece


def with_list(fields: dict[str, Any], name: str, items: list[bytes]) -> bytes:
    """The JSON of `fields`, and of a list whose items are JSON already."""
    start = wire.dumps(without_none(fields) | {name: []}).removesuffix(b"]}")
    return b"".join((start, b",".join(items), b"]}"))


def packed(name: str, meta: Any) -> dict[str, Any]:
    if meta is None:
        return {}
    plain, whole = wire.pack(meta)
    return {name: plain} if whole is None else {f"{name}_msgpack": whole}


def plain_id(id: Any) -> Id:
    encode_id(id)
    return str.__str__(id) if isinstance(id, str) else int(id)


def plain_time(moment: Any) -> Any:
    return None if moment is None else decode_time(encode_time(moment))


def without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
