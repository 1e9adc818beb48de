"""Reading the streams of documents that `add_many` takes."""

from collections.abc import Iterable, Iterator

from neardup_db.errors import InputError
from neardup_db.results import Document, Id
from neardup_db.signing import Content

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
