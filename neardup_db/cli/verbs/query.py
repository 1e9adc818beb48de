"""neardup-db query"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any

import click

from neardup_db.bulk import pipeline
from neardup_db.cli.exits import FAILED, MATCHED, set_note
from neardup_db.cli.options import (
    Share,
    format_option,
    index_argument,
    verb,
    where_option,
    workers_option,
)
from neardup_db.cli.output.messages import say, warn
from neardup_db.cli.output.results import Results
from neardup_db.cli.output.text import counted
from neardup_db.cli.reading import Reading, optional_sources_argument, source_options_without
from neardup_db.errors import InputError, NearDupError, SettingsError, TooShortError
from neardup_db.index import Index
from neardup_db.results import Id, Match
from neardup_db.signing.html import Html
from neardup_db.sources import Reader, Reject, Row, Source
from neardup_db.sources.live import Pipe

_SIZE_PER_CALL = 8 << 20
_WARNINGS_SHOWN = _NEAREST = 10
_MATCH_COLUMNS = ("query", "id", "similarity", "meta")
_QUERY_COLUMNS = ("query", "matches", "error")


@verb(
    "query",
    "neardup-db query seen.ndb draft.txt",
    "neardup-db query seen.ndb --id notes/monday.txt --limit 5",
    "neardup-db query exam.ndb pages.jsonl --contained-in --fail-on-match",
)
@index_argument
@optional_sources_argument
@click.option(
    "--text",
    "texts",
    multiple=True,
    help="A text to look up; for an index of features, a JSON list or object. Repeatable.",
)
@click.option(
    "--id", "ids", multiple=True, metavar="ID", help="A stored document to look up. Repeatable."
)
@click.option(
    "--threshold",
    type=Share(),
    help="The least similarity to report. Default: the index's own, or 0.8 for containment.",
)
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="The most matches for each query."
)
@click.option("--containing", is_flag=True, help="Find stored documents that contain the query.")
@click.option("--contained-in", is_flag=True, help="Find stored documents that the query contains.")
@click.option(
    "--nearest", is_flag=True, help="Find the most similar documents, however unlike. Slower."
)
@where_option
@click.option(
    "--per-query",
    is_flag=True,
    help="Write one row for each query, with a list of its matches, be that empty.",
)
@click.option("--fail-on-match", is_flag=True, help="Exit with status 3 if anything matches.")
@format_option
@workers_option
@source_options_without("--meta-field")
def command(
    path: str,
    patterns: tuple[str, ...],
    texts: tuple[str, ...],
    ids: tuple[str, ...],
    threshold: float | None,
    limit: int | None,
    containing: bool,
    contained_in: bool,
    nearest: bool,
    where: dict[str, Any] | None,
    per_query: bool,
    fail_on_match: bool,
    format: str | None,
    workers: int | None,
    reading: Reading,
) -> None:
    """Find the stored documents that resemble the given ones.

    Sources are read as by add, but nothing is stored. Each row has the query's id, the id of a
    match, their similarity and any stored metadata, with each query's best match first.

    --containing and --contained-in need an index made with --containment, and give the share
    contained as the similarity. A text that is too short for them gets a warning.

    From a pipe, each line of JSON is answered at once. A program that waits for each answer needs
    --per-query, with which a line that has no match, or is bad, gets a row too.
    """
    if not (patterns or texts or ids):
        raise click.UsageError("Give a SOURCE (- for standard input), --text or --id.")
    if containing and contained_in:
        raise click.UsageError("Give --containing or --contained-in, not both.")
    if nearest and (containing or contained_in or ids or threshold is not None):
        raise click.UsageError("--nearest takes a SOURCE or --text, and no other kind of search.")
    if ids and (containing or contained_in):
        raise click.UsageError("--containing and --contained-in take a SOURCE or --text, not --id.")
    with Index(path, readonly=True) as index:
        if (containing or contained_in) and not index.settings.containment:
            raise SettingsError(f"{path} was made without --containment, which this query needs.")
        unit = index.settings.unit
        sources = _find(reading, patterns, unit)
        typed = list(_typed_rows(texts, reading.options.for_unit(unit).content))
        find: Callable[..., list[Match]] | None
        find = index.containing if containing else index.contained_in if contained_in else None
        if nearest:
            find, limit = index.nearest, limit or _NEAREST
        columns = _QUERY_COLUMNS if per_query else _MATCH_COLUMNS
        with (
            reading.rows(sources, unit, "Searching") as reader,
            Results(columns, format, optional=True) as results,
        ):
            search = _Search(index, results, threshold, limit, workers, find, where, per_query)
            search.for_ids(ids)
            search.for_rows(typed)
            if pipe := Pipe.open(sources, reading.options.for_unit(unit), expect_json=per_query):
                search.for_lines(pipe, reader)
            else:
                search.for_rows(reader)
    search.report()
    if search.bad_lines:
        raise click.exceptions.Exit(FAILED)
    if fail_on_match and search.matches:
        raise click.exceptions.Exit(MATCHED)


@dataclass
class _Search:
    """The queries of one command, with the counts for its summary."""

    index: Index
    results: Results
    threshold: float | None
    limit: int | None
    workers: int | None
    #: A search that takes one query at a time.
    find: Callable[..., list[Match]] | None
    where: dict[str, Any] | None
    per_query: bool
    queries: int = 0
    matches: int = 0
    bad_lines: int = 0
    matched: int = 0
    too_short: int = 0

    def for_ids(self, ids: Iterable[str]) -> None:
        for id in ids:
            matches = self.index.neighbors(id, self.threshold, self.limit, where=self.where)
            stored = self.index.get(id)
            self._write([stored.id if stored else id], [matches])

    def for_rows(self, rows: Iterable[Row]) -> None:
        for part, _ in pipeline.cut(
            rows, self.index.settings, attrgetter("content"), _SIZE_PER_CALL
        ):
            try:
                answers = self._answers(part)
            except NearDupError as error:
                set_note(error, None)
                if isinstance(error, InputError) and error.position is not None:
                    error.args = (f"{part[error.committed or 0].place}: {error}",)
                raise
            self._write([row.id for row in part], answers)

    def for_lines(self, pipe: Pipe, reader: Reader) -> None:
        for part in pipe.parts():
            for kind, run in groupby(part, type):
                items: list[Any] = list(run)
                if kind is Row:
                    self._for_sound_lines(items)
                elif self.per_query:
                    for item in items:
                        self._write_no_query(None, item.error() if item else None)
                elif kind is Reject:
                    for item in items:
                        reader.reject(item)
            self.results.flush()

    def _for_sound_lines(self, rows: list[Row]) -> None:
        done = self.queries
        try:
            self.for_rows(rows)
        except InputError as error:
            if not self.per_query:
                raise
            if len(rows) == 1:
                self._write_no_query(rows[0].id, error)
            else:
                for row in rows[self.queries - done :]:
                    self._for_sound_lines([row])

    def _write_no_query(self, id: Id | None, error: InputError | None) -> None:
        self.bad_lines += error is not None
        self.results.write([(id, [], error and str(error))])

    def report(self) -> None:
        if self.too_short > _WARNINGS_SHOWN:
            warn(f"In all, {self.too_short:,} texts were too short to judge.")
        found = counted(self.matches, "match", "matches")
        among = f"{self.matched:,} of " if 0 < self.matched < self.queries else ""
        say(f"Found {found} for {among}{counted(self.queries, 'query', 'queries')}.")

    def _answers(self, rows: list[Row]) -> list[list[Match]]:
        if self.find is not None:
            return [self._found(self.find, row) for row in rows]
        contents = [row.content for row in rows]
        return self.index.query_many(
            contents, self.threshold, self.limit, workers=self.workers, where=self.where
        )

    def _found(self, find: Callable[..., list[Match]], row: Row) -> list[Match]:
        share = {} if self.threshold is None else {"threshold": self.threshold}
        try:
            return find(row.content, limit=self.limit, where=self.where, **share)
        except TooShortError as error:
            self.too_short += 1
            if self.too_short <= _WARNINGS_SHOWN:
                warn(f"{row.place}: {error}")
            return []
        except InputError as error:
            raise InputError(f"{row.place}: {error}") from error

    def _write(self, queries: list[Id], answers: list[list[Match]]) -> None:
        self.queries += len(queries)
        self.matched += sum(map(bool, answers))
        self.matches += sum(map(len, answers))
        if self.per_query:
            self.results.write(
                (query, list(map(_described, matches)), None)
                for query, matches in zip(queries, answers, strict=True)
            )
            return
        self.results.write(
            (query, match.id, match.similarity, match.meta)
            for query, matches in zip(queries, answers, strict=True)
            for match in matches
        )


def _described(match: Match) -> dict[str, Any]:
    meta = {} if match.meta is None else {"meta": match.meta}
    return {"id": match.id, "similarity": match.similarity, **meta}


def _find(reading: Reading, patterns: tuple[str, ...], unit: str) -> list[Source]:
    try:
        return reading.find(patterns, unit)
    except InputError as error:
        if any(" " in pattern for pattern in patterns):
            set_note(error, "To look up a text itself, put --text before it.")
        raise


def _typed_rows(texts: tuple[str, ...], kind: str) -> Iterator[Row]:
    for number, text in enumerate(texts, 1):
        name = "text" if len(texts) == 1 else f"text:{number}"
        yield Row(
            name, _typed_content(text, kind), None, None, Source("--text", name), number, None
        )


def _typed_content(text: str, kind: str) -> Any:
    if kind != "features":
        return Html(text) if kind == "html" else os.fsencode(text) if kind == "bytes" else text
    try:
        features = json.loads(text)
    except (ValueError, RecursionError):
        features = None
    if not isinstance(features, list | dict):
        raise click.UsageError(
            """For an index of features, --text takes JSON, such as '["tea", "milk"]'."""
        )
    return features
