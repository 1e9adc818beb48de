"""The last check before writing: no output is replaced by one that lacks rows it had kept."""

from collections.abc import Iterator

from xxhash import xxh3_64_intdigest

from neardup_db.errors import SettingsError
from neardup_db.jobs.dedupe.inputs import rows_of
from neardup_db.jobs.dedupe.journal import Journal
from neardup_db.jobs.dedupe.marks import keeping
from neardup_db.jobs.dedupe.recognition import Entry
from neardup_db.signing.html import Html
from neardup_db.sources import ReadOptions, Source


def refusal(entry: Entry, cause: str, way: str = "") -> SettingsError:
    return SettingsError(
        f"Writing {entry.output} again would lose rows: {cause}. No output was changed. "
        f"Give another --out, or move that file away. {way}".strip()
    )


def refuse_loss(entry: Entry, at: int, journal: Journal, options: ReadOptions) -> None:
    """Compare the rows of an existing output with those that are to replace them."""
    if entry.output is None or entry.input.source.side_file or not entry.output.is_file():
        return
    keep, source = keeping(journal.rows_left_out(at)), entry.input.source
    before = (text for _, text in text_hashes(entry.output.as_source(), options))
    now = ((keep(number), text) for number, text in text_hashes(source, options))
    rows, dropped, gone = journal.compare(before, now)
    if dropped:
        raise refusal(entry, f"{dropped:,} of its {rows:,} rows would now be dropped as duplicates")
    # The rows of a known source were compared with its documents, which allows for edits.
    if 2 * gone > rows and not (entry.is_known and entry.wrote_output(entry.dump)):
        raise refusal(entry, f"{gone:,} of its {rows:,} rows are not in {source.label}")


def text_hashes(source: Source, options: ReadOptions) -> Iterator[tuple[int, int]]:
    """The number of each row, and a hash of its content."""
    for row in rows_of(source, options):
        content = row.content.markup if isinstance(row.content, Html) else row.content
        if not isinstance(content, bytes):
            content = str(content).encode(errors="surrogatepass")
        yield row.number, xxh3_64_intdigest(content) >> 1
