"""Install the last commit in three ways, outside the checkout, and run the main job on each.

    python -m tools.stress.check_install --python python3.11 --python python3.12 --python python3.13

The ways are a wheel, an sdist with no compiler, and a git URL. They take the interpreters in turn.
"""

import json
import os
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import click

ROOT = Path(__file__).resolve().parents[2]
NATIVE = {"avx512", "avx2", "neon", "portable"}
BLOCK_CODEC = "from neardup_db.store.transaction import pack; print(pack.__module__)"


def run(*command: str | Path, cwd: Path, **variables: str) -> str:
    inherited = os.environ.keys() - {"PYTHONPATH", "NEARDUP_DB_KERNEL"}
    variables = {name: os.environ[name] for name in inherited} | variables
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise click.ClickException(f"{what}: expected {expected!r}, found {found!r}")


def install(way: str, python: str, folder: Path) -> None:
    run(python, "-m", "venv", "venv", cwd=folder)
    pip = folder / "venv" / "bin" / "pip", "install", "--quiet"
    if way == "git":
        run(*pip, f"git+{ROOT.as_uri()}", cwd=folder)
        return
    run("git", "clone", "--quiet", ROOT, "clone", cwd=folder)
    run(*pip, "build", cwd=folder)
    # With no option, the wheel is built from the sdist, which shows that to be complete.
    only = ["--sdist"] if way == "sdist" else []
    run(folder / "venv" / "bin" / "python", "-m", "build", *only, "-o", "dist", "clone", cwd=folder)
    if way == "sdist":
        run(*pip, *folder.glob("dist/*.tar.gz"), cwd=folder, CC="false")
    else:
        run(*pip, *folder.glob("dist/*.whl"), cwd=folder)


def run_main_job(folder: Path) -> str:
    """Add, query, pairs, delete, compact and check. Gives the kernel that did them."""

    def verb(name: str, *arguments: str) -> list[dict[str, object]]:
        output = run(folder / "venv" / "bin" / "neardup-db", name, "index", *arguments, cwd=folder)
        return [json.loads(line) for line in output.splitlines()]

    words = [f"wört{number}" for number in range(600)]
    texts = {"a": " ".join(words[:300]), "b": " ".join(words[2:302]), "c": " ".join(words[300:])}
    rows = (json.dumps({"id": id, "text": text}) + "\n" for id, text in texts.items())
    (folder / "rows.jsonl").write_text("".join(rows), "utf-8")
    verb("add", "rows.jsonl")
    expect("pairs", [(row["a"], row["b"]) for row in verb("pairs")], [("a", "b")])
    verb("delete", "a")
    verb("compact")
    expect("query", [row["id"] for row in verb("query", "--text", texts["a"])], ["b"])
    verb("check")
    return str(verb("stats")[0]["kernel"])


@click.command(help=__doc__)
@click.option("--python", "pythons", multiple=True, help="An interpreter. By default, this one.")
def main(pythons: tuple[str, ...]) -> None:
    for way, python in zip(("wheel", "sdist", "git"), cycle(pythons or [sys.executable])):
        with tempfile.TemporaryDirectory(prefix="check-install-") as name:
            folder = Path(name)
            install(way, python, folder)
            kernel = run_main_job(folder)
            codec = run(folder / "venv" / "bin" / "python", "-c", BLOCK_CODEC, cwd=folder)
            expect(f"{way}: a native kernel", kernel in NATIVE, way != "sdist")
            expect(f"{way}: a native block codec", "numpy" not in codec, way != "sdist")
            click.echo(f"{way}: {run(python, '-V', cwd=folder).strip()}, kernel {kernel}")


if __name__ == "__main__":
    main()
