"""Verdicts on the rows of sources, where a bad row gets its error and the others go on."""

from collections.abc import Iterator, Sequence
from typing import Any

from neardup_db.errors import InputError
from neardup_db.index import Index
from neardup_db.results import Document, Verdict
from neardup_db.sources import Reject, Row


def screen_rows(index: Index, rows: Sequence[Row], **options: Any) -> Iterator[Verdict | Reject]:
    """An answer for each row, once that is durable. `options` are those of `add_many_if_new`."""
    documents = [
        Document(row.id, row.content, row.meta, row.seen, row.source.label, row.number)
        for row in rows
    ]
    done = 0
    while done < len(rows):
        answers: list[Verdict | Reject] = []
        try:
            answers += index.add_many_if_new(documents[done:], **options)
        except InputError as fault:
            answers += fault.verdicts or ()
            if fault.position is None:
                yield from answers
                raise
            bad = rows[done + len(answers)]
            answers.append(Reject(bad.source, bad.number, bad.line, fault))
        yield from answers
        done += len(answers)
