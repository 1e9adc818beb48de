"""How the width and `symbols` serve source code, on two releases of one Python project.

    python -m tools.bench.code_preset OLD_FOLDER NEW_FOLDER

A function that was edited between the releases should match its old self. Two functions of one
file should not match. Similarities are exact, and tests and installed packages are left out.
"""

import ast
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import click
import numpy as np

from neardup_db.settings import Settings
from neardup_db.signing import Signer

MIN_LINES = 5
CHOICES = [(False, 5), (True, 3), (True, 5), (True, 7), (True, 10)]
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def functions_in(folder: Path) -> dict[tuple[str, str, str], str]:
    """The source of each function and method, by its file, class and name."""
    found = {}
    for path in sorted(folder.rglob("*.py")):
        name = str(path.relative_to(folder))
        if "test" in name or "site-packages" in name:
            continue
        try:
            module = ast.parse(source := path.read_text("utf-8"))
        except (SyntaxError, ValueError):
            continue
        lines = source.split("\n")
        classes = [(node.name, node.body) for node in module.body if isinstance(node, ast.ClassDef)]
        for owner, body in [("", module.body), *classes]:
            for node in body:
                if isinstance(node, ast.FunctionDef):
                    own = lines[node.lineno - 1 : node.end_lineno]
                    if len(own) >= MIN_LINES:
                        found[name, owner, node.name] = "\n".join(own)
    return found


@click.command(help=__doc__)
@click.argument("old_folder", type=FOLDER)
@click.argument("new_folder", type=FOLDER)
def main(old_folder: Path, new_folder: Path) -> None:
    old, new = functions_in(old_folder), functions_in(new_folder)
    rows = {key: row for row, key in enumerate(new)}
    edited = [key for key in old if key in new and old[key].split() != new[key].split()]
    by_file = defaultdict(list)
    for key, row in rows.items():
        by_file[key[0]].append(row)
    i, j = np.array([pair for file in by_file.values() for pair in combinations(file, 2)]).T
    click.echo(f"{len(edited):,} edited functions, {len(i):,} pairs of distinct functions")
    for symbols, width in CHOICES:
        settings = Settings.create(symbols=symbols, width=width, exact=True)
        signer = Signer(settings)
        before, after = signer.sign([old[key] for key in edited]), signer.sign(list(new.values()))
        places = np.array([rows[key] for key in edited])
        found = signer.score(before, np.arange(len(edited)), after, places) >= settings.threshold
        wrong = signer.score(after, i, after, j) >= settings.threshold
        click.echo(f"{symbols=}, {width=}: {found.mean():.1%} found, {wrong.sum():,} matched")


if __name__ == "__main__":
    main()
