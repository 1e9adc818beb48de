"""Copies of a stream's items, made as they come, since a generator may reuse what it yields.

A list or tuple is passed as it is: no code of the caller's runs while it is read. So is whatever
cannot be used, for signing to refuse.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from neardup_db.arrow import is_instance
from neardup_db.engine.format.row_codec import EncodedMeta, encode_meta
from neardup_db.results import Document
from neardup_db.signing.kernel import MAX_LENGTH

_FIXED = frozenset({str, bytes, int, float, bool, type(None)})


def of_contents(contents: Iterable[Any]) -> Iterable[Any]:
    if type(contents) in (list, tuple):
        return contents
    return (content if type(content) is str else _content(content) for content in contents)


def of_documents(documents: Iterable[Any]) -> Iterable[Any]:
    return documents if type(documents) in (list, tuple) else _documents(documents)


def _documents(documents: Iterable[Any]) -> Iterator[Any]:
    for item in documents:
        if type(item) is tuple and len(item) == 2 and type(item[1]) is str:
            yield item
        elif isinstance(item, Document):
            yield _document(item)
        elif isinstance(item, tuple | list):
            yield (_value(item[0]), _content(item[1])) if len(item) == 2 else tuple(item)
        else:
            yield item


def _document(document: Document) -> Document:
    content, meta = _content(document.content), document.meta
    if type(meta) not in _FIXED:
        meta = EncodedMeta(encode_meta(meta))
    elif content is document.content:
        return document
    return Document(document.id, content, meta, document.seen, document.source, document.row)


def _value(value: Any) -> Any:
    """A loop over an Arrow column gives its scalars."""
    return value.as_py() if is_instance(value, "pyarrow", "Scalar") else value


def _content(content: Any) -> Any:
    if is_instance(content, "pyarrow", "Scalar"):
        return content.as_py() if content.is_valid else frozenset()
    if isinstance(content, str | bytes | tuple | frozenset | range):
        return content
    if isinstance(content, np.ndarray):
        return content.copy() if content.size <= MAX_LENGTH else content
    if not isinstance(content, Collection) or len(content) > MAX_LENGTH:
        return content
    if isinstance(content, bytearray | memoryview):
        return bytes(content)
    if isinstance(content, Mapping):
        return dict(content)
    return set(content) if isinstance(content, Set) else list(content)
