"""Reading the streams of documents that `add_many` takes."""

from collections.abc import Iterable, Iterator
from copy import copy

from neardup_db.errors import InputError
from neardup_db.results import Document, Id
from neardup_db.settings import Settings
from neardup_db.signing import Content, Signature
from neardup_db.signing.content import SEQUENTIAL, read_features, read_sequence

Documents = Iterable[Document | tuple[Id, Content]]


def ids_and_contents(documents: Documents) -> Iterator[tuple[Id, Content]]:
    for item in documents:
        if isinstance(item, Document):
            yield item.id, item.content
        elif isinstance(item, tuple | list) and len(item) == 2:
            yield item[0], item[1]
        else:
            raise InputError(
                f"A document is an (id, content) pair or a Document, not {type(item).__name__}."
            )


def readable(id: Id, content: Content, settings: Settings) -> Content:
    """The content as it is cut into features, to be signed more than once. Errors name the id."""
    try:
        if isinstance(content, Signature):
            raise InputError("A sample needs the documents themselves, not their signatures.")
        if isinstance(content, SEQUENTIAL):
            return read_sequence(content, settings)
        read_features(content, settings)
        return copy(content)
    except InputError as error:
        raise type(error)(f"Document {id!r}: {error}") from None
