"""Every public call and verb that touches an index, for the corruption tool to try in turn.

Each runs in a folder that has the index as "index", and gives what a user would see of it.
Only public names are used, so that this also runs on other versions.
"""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import neardup_db
from neardup_db import CorruptionError, Document, Index
from neardup_db.cli import VERBS, main

DOCUMENTS = 240
SETTINGS: dict[str, Any] = {"containment": True, "containment_modulus": 1}
# These have no index to be damaged, or in the case of `serve`, only make the calls below.
WITHOUT_INDEX = {"plan", "shuffle", "boilerplate", "tune", "decontaminate", "serve"}

_NOT_IN_FIRST_RELEASE = {
    *("add_many_if_new", "set_meta", "nearest", "collapse"),
    *("canonical", "aliases", "documents", "turned_away"),
}
_SAMPLE = range(1, DOCUMENTS, 30)
_ROWS, _OTHER, _SIGNATURES = "../rows.jsonl", "../other", "../other.parquet"


def text(number: int) -> str:
    """Some texts recur, so that documents share signatures."""
    return " ".join(f"v{number % 200}w{place}" for place in range(16))


def make_inputs(folder: Path) -> None:
    """What the uses read, in the folder above theirs."""
    rows = [(f"row {n}", text(n) + " more" * (n % 2) * 9) for n in (3, 50, 121, 198)]
    lines = (json.dumps({"id": id, "text": content}) + "\n" for id, content in rows)
    (folder / "rows.jsonl").write_text("".join(lines))
    with Index(folder / "other", **SETTINGS) as other:
        other.add_many(Document(id, content, seen=1e9) for id, content in rows)
        neardup_db.export_signatures(other, folder / "other.parquet")


def contents(path: str) -> Any:
    """Enough of an index to show a wrong write."""
    with Index(path, readonly=True) as index:
        found = index.query_many(map(text, _SAMPLE), workers=1)
        return list(index), [[(match.id, match.meta) for match in each] for each in found]


def _in_transaction(index: Index) -> Any:
    with index.transaction():
        index.delete_many(range(100, 140))
        index.add("new", text(7))
        return [[match.id for match in index.query(text(n))] for n in _SAMPLE[::3]]


def _merge_from(index: Index) -> Any:
    with Index("out-merged", **SETTINGS) as into:
        return into.merge(index), list(into)


def _rows() -> list[Document]:
    return [Document(f"new {n}", f"{text(n)} {text(n + 1)}") for n in range(12)]


READS: dict[str, Callable[[Index], Any]] = {
    "__len__": len,
    "__iter__": list,
    "__contains__": lambda index: [n in index for n in range(0, DOCUMENTS, 25)],
    "get": lambda index: [index.get(n) for n in _SAMPLE],
    "sign": lambda index: (index.sign(text(1)), index.settings, index.path.name),
    "query": lambda index: [index.query(text(n)) for n in _SAMPLE],
    "query_many": lambda index: index.query_many(map(text, range(200)), workers=1),
    "neighbors": lambda index: index.neighbors(203),
    "containing": lambda index: index.containing(text(31)),
    "contained_in": lambda index: index.contained_in(f"{text(77)} {text(150)}"),
    "merge from": _merge_from,
    "nearest": lambda index: index.nearest(text(31), 3),
    "collapse": lambda index: index.collapse([1, 201, 2, 202]),
    "canonical": lambda index: index.canonical(7),
    "aliases": lambda index: index.aliases(7),
    "documents": lambda index: [document.id for document in index.documents()],
    "turned_away": lambda index: list(index.turned_away()),
}
WRITES: dict[str, Callable[[Index], Any]] = {
    "add": lambda index: index.add(50, text(51)),
    "add_many": lambda index: index.add_many(_rows(), "new", workers=1),
    "add_if_new": lambda index: index.add_if_new("new", text(120)),
    "add_many_if_new": lambda index: index.add_many_if_new([*_rows(), ("new", text(120))]),
    "set_meta": lambda index: index.set_meta(90, "changed"),
    "delete": lambda index: index.delete(170),
    "delete_many": lambda index: index.delete_many(range(0, DOCUMENTS, 5)),
    "expire": lambda index: index.expire(before=1e9 + 30),
    "transaction": _in_transaction,
}
# A verb is a thin call, so these are tried through their verbs. So are the functions `add_files`,
# `dedupe`, `report`, `export_signatures` and `import_signatures`.
THROUGH_VERBS = {
    *("pairs", "clusters", "batches", "stats", "backup", "check"),
    *("compact", "merge", "configure", "delete_batch"),
}
READING_VERBS = (
    f"query index {_ROWS} --workers 1",
    "pairs index",
    "clusters index",
    "stats index",
    "batches index",
    "list index",
    "compare --text one two --index index",
    "report index --out out-report.html",
    "backup index out-backup",
    "export index out-signatures.parquet",
    "check index",
)
WRITING_VERBS = (
    "init index",
    f"add index {_ROWS} --workers 1",
    f"dedupe index {_ROWS} --out out-clean --dropped out-dropped --workers 1",
    f"screen index {_ROWS} --workers 1",
    "delete index --batch 80",
    "compact index",
    f"merge index {_OTHER}",
    f"import index {_SIGNATURES}",
    "configure index --threshold 0.9",
)


def _call(use: Callable[[Index], Any], readonly: bool) -> Any:
    with Index("index", readonly=readonly, create=False) as index:
        return use(index)


def _verb(command: str) -> Any:
    status: Any = 0
    with Path("stdout").open("w+") as out, Path("stderr").open("w+") as err:
        try:
            with redirect_stdout(out), redirect_stderr(err):
                main(command.split())
        except SystemExit as stop:
            status = stop.code
    printed, said = Path("stdout").read_text(), Path("stderr").read_text()
    if status == 1 and (" is damaged" in said or command.startswith("check")):
        raise CorruptionError(said)
    if command.startswith("stats") and not status:
        # The sizes of files are no answer that damage could leave alone.
        return status, json.loads(printed)["documents"]
    if command.startswith("backup"):
        return status, said if status else contents("out-backup")
    dropped = Path("out-dropped")
    return status, printed, status and said, dropped.exists() and dropped.read_text()


def all_uses() -> dict[str, tuple[Callable[[], Any], bool]]:
    """Each use that this version has, and whether it writes."""
    verbs = {name for names in VERBS.values() for name in names}
    uses: dict[str, tuple[Callable[[], Any], bool]] = {}
    for calls, commands, writes in ((READS, READING_VERBS, False), (WRITES, WRITING_VERBS, True)):
        for name, use in calls.items():
            if name not in _NOT_IN_FIRST_RELEASE or hasattr(Index, name):
                uses[name] = partial(_call, use, not writes), writes
        for command in commands:
            if (verb := command.split()[0]) in verbs:
                uses[f"verb {verb}"] = partial(_verb, command), writes
    return uses


def modules_with(name: str) -> list[Any]:
    """The loaded modules of the package that have this name, wherever a version keeps it."""
    ours = [module for path, module in sys.modules.items() if path.startswith("neardup_db.")]
    return [module for module in ours if name in vars(module)]
