"""An embedded, persistent index for near-duplicate detection.

The names exported here are the public API. Everything in the submodules is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from neardup_db.engine.pairs import Pairs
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
from neardup_db.index import Index
from neardup_db.layout import Layout
from neardup_db.results import (
    AddResult,
    Cluster,
    Document,
    Match,
    Pair,
    Stats,
    StoredDocument,
    Verdict,
)
from neardup_db.signing import Signature, features, jaccard, neighborhood
from neardup_db.signing.html import Html

if TYPE_CHECKING:
    from neardup_db.engine.checking import CheckReport, check
    from neardup_db.jobs.compare import Comparison, compare
    from neardup_db.jobs.dedupe import DedupeSummary, dedupe
    from neardup_db.jobs.distributed.adding import AddSummary, add_on_dask
    from neardup_db.jobs.distributed.shuffle import ShuffleSummary, shuffle_pairs
    from neardup_db.jobs.plan import Plan, plan
    from neardup_db.jobs.report import Report, report
    from neardup_db.jobs.signature_files import (
        export_signatures,
        import_signatures,
        signature_settings,
    )
    from neardup_db.sources import ReadOptions

__version__ = "1.0.0"

__all__ = [
    "AddResult",
    "AddSummary",
    "CheckReport",
    "Cluster",
    "Comparison",
    "CorruptionError",
    "DedupeSummary",
    "DiskFullError",
    "Document",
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
    "Plan",
    "ReadOnlyError",
    "ReadOptions",
    "RecallWarning",
    "Report",
    "SettingsError",
    "ShuffleSummary",
    "Signature",
    "Stats",
    "StorageError",
    "StoredDocument",
    "TooShortError",
    "UnknownIdError",
    "UsageError",
    "Verdict",
    "add_on_dask",
    "check",
    "compare",
    "dedupe",
    "export_signatures",
    "features",
    "import_signatures",
    "jaccard",
    "neighborhood",
    "plan",
    "report",
    "shuffle_pairs",
    "signature_settings",
]

# Loaded on first use, so that a query does not wait for them: name, then module.
_LAZY: dict[str, str] = {
    "CheckReport": "engine.checking",
    "check": "engine.checking",
    "AddSummary": "jobs.distributed.adding",
    "Comparison": "jobs.compare",
    "DedupeSummary": "jobs.dedupe",
    "Plan": "jobs.plan",
    "ReadOptions": "sources",
    "Report": "jobs.report",
    "ShuffleSummary": "jobs.distributed.shuffle",
    "add_on_dask": "jobs.distributed.adding",
    "compare": "jobs.compare",
    "dedupe": "jobs.dedupe",
    "export_signatures": "jobs.signature_files",
    "import_signatures": "jobs.signature_files",
    "plan": "jobs.plan",
    "report": "jobs.report",
    "shuffle_pairs": "jobs.distributed.shuffle",
    "signature_settings": "jobs.signature_files",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
