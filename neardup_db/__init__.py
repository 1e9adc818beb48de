"""An embedded, persistent index for near-duplicate detection.

The names exported here are the public API. Everything in the submodules is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from neardup_db.errors import (
    CorruptionError,
    DiskFullError,
    FormatError,
    IndexNotFoundError,
    InputError,
    LimitError,
    LockTimeoutError,
    MissingExtraError,
    NearDupError,
    ReadOnlyError,
    RecallWarning,
    SettingsError,
    StorageError,
    TooShortError,
    UnknownIdError,
    UsageError,
)
from neardup_db.results import (
    AddResult,
    Alias,
    Cluster,
    Document,
    Match,
    Pair,
    Stats,
    StoredDocument,
    Verdict,
)

if TYPE_CHECKING:
    from neardup_db.asynchronous import AsyncIndex
    from neardup_db.engine.query.pairs import Pairs
    from neardup_db.engine.upkeep.check import CheckReport, check
    from neardup_db.index import Index
    from neardup_db.jobs.add import AddSummary, add_files, add_on_dask
    from neardup_db.jobs.boilerplate import Passage, boilerplate
    from neardup_db.jobs.compare.job import Comparison, compare
    from neardup_db.jobs.decontaminate.hits import ReferenceHits
    from neardup_db.jobs.decontaminate.job import decontaminate
    from neardup_db.jobs.decontaminate.summary import DecontaminationSummary
    from neardup_db.jobs.dedupe import DedupeSummary, Rerun, UndoSummary, dedupe, undo_batches
    from neardup_db.jobs.distributed.dedupe.job import shuffle_dedupe
    from neardup_db.jobs.distributed.shuffle.job import ShuffleSummary, shuffle_pairs
    from neardup_db.jobs.plan.job import Plan, plan
    from neardup_db.jobs.report.job import report
    from neardup_db.jobs.report.totals import DroppedReport, Report, SourceRate
    from neardup_db.jobs.signature_files import (
        export_signatures,
        import_signatures,
        signature_settings,
    )
    from neardup_db.jobs.table.job import dedupe_table
    from neardup_db.jobs.tune.job import Tuning, tune
    from neardup_db.layout import Layout
    from neardup_db.service.client import RemoteIndex
    from neardup_db.signing import Signature, features, jaccard, neighborhood
    from neardup_db.signing.html import Html
    from neardup_db.sources import ReadOptions

__version__ = "1.0.0"

__all__ = [
    "AddResult",
    "AddSummary",
    "Alias",
    "AsyncIndex",
    "CheckReport",
    "Cluster",
    "Comparison",
    "CorruptionError",
    "DecontaminationSummary",
    "DedupeSummary",
    "DiskFullError",
    "Document",
    "DroppedReport",
    "FormatError",
    "Html",
    "Index",
    "IndexNotFoundError",
    "InputError",
    "Layout",
    "LimitError",
    "LockTimeoutError",
    "Match",
    "MissingExtraError",
    "NearDupError",
    "Pair",
    "Pairs",
    "Passage",
    "Plan",
    "ReadOnlyError",
    "ReadOptions",
    "RecallWarning",
    "ReferenceHits",
    "RemoteIndex",
    "Report",
    "Rerun",
    "SettingsError",
    "ShuffleSummary",
    "Signature",
    "SourceRate",
    "Stats",
    "StorageError",
    "StoredDocument",
    "TooShortError",
    "Tuning",
    "UndoSummary",
    "UnknownIdError",
    "UsageError",
    "Verdict",
    "add_files",
    "add_on_dask",
    "boilerplate",
    "check",
    "compare",
    "decontaminate",
    "dedupe",
    "dedupe_table",
    "export_signatures",
    "features",
    "import_signatures",
    "jaccard",
    "neighborhood",
    "plan",
    "report",
    "shuffle_dedupe",
    "shuffle_pairs",
    "signature_settings",
    "tune",
    "undo_batches",
]

# Loaded on first use: a query does not wait for the jobs, and the command line can handle Ctrl-C
# before numpy has loaded.
_LAZY = {
    "asynchronous": ("AsyncIndex",),
    "engine.query.pairs": ("Pairs",),
    "engine.upkeep.check": ("CheckReport", "check"),
    "index": ("Index",),
    "jobs.add": ("AddSummary", "add_files", "add_on_dask"),
    "jobs.boilerplate": ("Passage", "boilerplate"),
    "jobs.compare.job": ("Comparison", "compare"),
    "jobs.decontaminate.hits": ("ReferenceHits",),
    "jobs.decontaminate.job": ("decontaminate",),
    "jobs.decontaminate.summary": ("DecontaminationSummary",),
    "jobs.dedupe": ("DedupeSummary", "Rerun", "UndoSummary", "dedupe", "undo_batches"),
    "jobs.distributed.dedupe.job": ("shuffle_dedupe",),
    "jobs.distributed.shuffle.job": ("ShuffleSummary", "shuffle_pairs"),
    "jobs.plan.job": ("Plan", "plan"),
    "jobs.report.job": ("report",),
    "jobs.report.totals": ("DroppedReport", "Report", "SourceRate"),
    "jobs.signature_files": ("export_signatures", "import_signatures", "signature_settings"),
    "jobs.table.job": ("dedupe_table",),
    "jobs.tune.job": ("Tuning", "tune"),
    "layout": ("Layout",),
    "service.client": ("RemoteIndex",),
    "signing": ("Signature", "features", "jaccard", "neighborhood"),
    "signing.html": ("Html",),
    "sources": ("ReadOptions",),
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _LAZY.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
