"""neardup-db boilerplate"""

import re
from itertools import islice

import click

from neardup_db.cli.options import Share, format_option, verb
from neardup_db.cli.output.messages import say
from neardup_db.cli.output.results import chosen_format, write_rows
from neardup_db.cli.output.text import counted
from neardup_db.cli.reading import Reading, source_options_without, sources_argument
from neardup_db.jobs.boilerplate.job import MIN_SHARE, boilerplate
from neardup_db.settings import HTML_MODES


@verb(
    "boilerplate",
    "neardup-db boilerplate pages.jsonl > boilerplate.jsonl",
    "neardup-db init seen.ndb --ignore boilerplate.jsonl",
)
@sources_argument
@click.option(
    "--min-share",
    type=Share(),
    default=MIN_SHARE,
    help=f"The share of the documents that must have a passage. Default: {MIN_SHARE}.",
)
@click.option(
    "--sample-size",
    type=click.IntRange(min=3),
    default=100_000,
    metavar="N",
    help="How many documents to take from the start of the sources. Default: 100,000.",
)
@click.option(
    "--html",
    type=click.Choice(HTML_MODES),
    help="Which text of a page to search. Use the index's setting. Default: main.",
)
@source_options_without("--meta-field")
@format_option
def command(
    patterns: tuple[str, ...],
    min_share: float,
    sample_size: int,
    html: str | None,
    reading: Reading,
    format: str | None,
) -> None:
    """List the passages that many documents share.

    A system prompt, a licence header or a site's legal text makes distinct documents look alike.
    Save the list, delete the rows that should count, and give the file to --ignore when you create
    an index. The most common passage comes first. Copies of a whole document are not listed.
    """
    with reading.rows(reading.find(patterns), "word", "Reading") as reader:
        texts = (row.content for row in islice(reader, sample_size))
        passages = boilerplate(texts, min_share=min_share, html=html)
    spell = str if chosen_format(format) == "jsonl" else _on_one_line
    write_rows(("text", "documents"), [(spell(p.text), p.documents) for p in passages], format)
    first = "the first " if reader.rows == sample_size else ""
    say(f"Found {counted(len(passages), 'passage')} in {first}{counted(reader.rows, 'document')}.")


def _on_one_line(text: str) -> str:
    """The same words with nothing for a cell to escape, as an escape would be read as a word."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", re.sub("[\u202a-\u202e\u2066-\u2069]", "", text))
