"""neardup-db stats"""

from dataclasses import asdict, astuple
from typing import Any

from neardup_db.cli.options import format_option, index_argument, verb
from neardup_db.cli.output.results import chosen_format, write_object
from neardup_db.cli.output.text import size_text
from neardup_db.index import Index
from neardup_db.results import Stats
from neardup_db.settings import shown

_BATCHES_SHOWN = 10


@verb("stats", "neardup-db stats seen.ndb", "neardup-db stats seen.ndb | jq .documents")
@index_argument
@format_option
def command(path: str, format: str | None) -> None:
    """Show an index's counts, size, settings and batches.

    The kernel is the code that signs documents on this machine. All kernels give the same
    signatures; numpy is the slow one, used where the C code could not be compiled.
    """
    with Index(path, readonly=True) as index:
        stats, batches = index.stats(), index.batches()
    if chosen_format(format) == "table":
        write_object(_for_people(stats, batches), format)
    else:
        fields = {name: value for name, value in asdict(stats).items() if name != "aliases"}
        write_object(fields | {"batches": batches, "aliases": stats.aliases}, format)


def _for_people(stats: Stats, batches: dict[str, int]) -> dict[str, Any]:
    layout = stats.settings.layout
    listed = [f"{label}: {size:,}" for label, size in batches.items()]
    if (more := len(listed) - _BATCHES_SHOWN) > 0:
        listed[:more] = [f"({more:,} older: see neardup-db batches)"]
    return {
        "documents": f"{stats.documents:,}",
        "size": f"{size_text(stats.bytes)}, of which {size_text(stats.free_bytes)} free",
        "runs": stats.runs,
        "format": stats.format,
        "kernel": stats.kernel,
        **{name.replace("_", "-"): value for name, value in asdict(stats.settings).items()},
        "threshold": f"{stats.settings.threshold:g}",
        "layout": f"{','.join(map(str, astuple(layout)))} (samples, supershingles, agree, groups)",
        "ignore": shown(stats.settings.ignore).strip("()") or "none",
        "aliases": f"{stats.settings.aliases}, with {stats.aliases:,} remembered",
        "preset": stats.settings.preset or "none",
        "batches": listed or "none",
    }
