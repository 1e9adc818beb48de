"""Imports run one way, and the optional packages stay optional."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import neardup_db

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
# A part imports only from the layers below its own. Modules not named here are at the bottom.
LAYERS = [
    {"__main__"},
    {"cli", "integrations"},
    {"__init__"},
    {"jobs", "service"},
    {"bulk", "asynchronous"},
    {"sources", "index"},
    {"engine"},
    {"signing", "store"},
]
ENGINE_ORDER = ["format", "lsm", "query", "write", "upkeep"]


def depth(part):
    return next((at for at, layer in enumerate(LAYERS) if part in layer), len(LAYERS))


def imports_of(path, *, for_types=False):
    """Every imported name, also in functions; `for_types`, those that only a checker sees too."""
    waiting = [ast.parse(path.read_text("utf-8"))]
    while waiting:
        match node := waiting.pop():
            case ast.If(test=ast.Name(id="TYPE_CHECKING")) if not for_types:
                waiting += node.orelse
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                assert not node.level, f"{path} has a relative import"
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            case _:
                waiting += ast.iter_child_nodes(node)


@pytest.fixture(scope="module")
def imports():
    package = ROOT / "neardup_db"
    return [
        (path.relative_to(package), name)
        for path in package.rglob("*.py")
        for name in imports_of(path)
    ]


def test_imports_run_one_way(imports):
    parts = {path.stem for path in (ROOT / "neardup_db").iterdir()}
    backward = []
    for path, name in imports:
        package, _, rest = name.partition(".")
        if package == "neardup_db":
            own, other = Path(path.parts[0]).stem, rest.partition(".")[0]
            other = other if other in parts else "__init__"
            if own != other and depth(other) <= depth(own) and depth(other) < len(LAYERS):
                backward.append(f"{path} imports {name}")
    assert backward == []


def test_the_engine_has_an_order_of_its_own(imports):
    inside = [
        (path, name.split(".")[2])
        for path, name in imports
        if path.parts[0] == "engine" and name.startswith("neardup_db.engine.")
    ]
    order = ENGINE_ORDER.index
    assert [each for each in inside if order(each[1]) > order(each[0].parts[1])] == []


def test_no_modules_import_each_other_even_for_types():
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in (ROOT / "neardup_db").rglob("*.py")
        if path.stem != "__init__"
    }
    graph = {
        module: {
            each
            for name in imports_of(path, for_types=True)
            for each in (name, name.rpartition(".")[0])
            if each in files
        }
        for module, path in files.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == files.keys()


def test_only_the_indexes_and_bulk_reach_into_the_engine(imports):
    lower = ("neardup_db.engine", "neardup_db.store")
    allowed = {"__init__.py", "index.py", "bulk.py", "asynchronous", "engine", "store"}
    assert {path.parts[0] for path, name in imports if name.startswith(lower)} <= allowed
    package = ROOT / "neardup_db"
    reaching = [path for path in package.rglob("*.py") if "._database" in path.read_text("utf-8")]
    assert {path.relative_to(package).parts[0] for path in reaching} <= allowed


def test_one_module_holds_what_differs_between_systems():
    particular = re.compile(r"import (fcntl|resource)|os\.fsync|register_at_fork|sys\.platform")
    files = (ROOT / "neardup_db").rglob("*.py")
    assert {path.name for path in files if particular.search(path.read_text("utf-8"))} == {
        "system.py"
    }


def test_only_the_store_imports_lmdb(imports):
    assert {path.parts[0] for path, name in imports if name.split(".")[0] == "lmdb"} == {"store"}


def test_importing_the_package_loads_only_its_base_dependencies():
    script = "import sys; old = set(sys.modules); from neardup_db import Index"
    script += "; print(*set(sys.modules) - old)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    packages = {name.split(".")[0] for name in loaded} - sys.stdlib_module_names
    # Compiled modules register helpers of their own.
    packages = {name for name in packages if not name.startswith(("_", "cython"))}
    assert packages == {"lmdb", "msgpack", "neardup_db", "numpy", "xxhash"}


def test_every_public_name_exists():
    assert [name for name in neardup_db.__all__ if not hasattr(neardup_db, name)] == []
    assert neardup_db.__version__ == PROJECT["version"]


def test_all_has_every_extra_that_is_for_users():
    extras = PROJECT["optional-dependencies"]
    (everything,) = extras["all"]
    named = re.fullmatch(r"neardup-db\[(.*)\]", everything)[1].split(",")
    assert set(named) == extras.keys() - {"all", "bench", "dev"}
