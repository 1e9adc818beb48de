"""Time `add` on pages of the corpus, from process start to exit, beside another version."""

import os
import shutil
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from tools.bench.corpus import DEFAULT_FOLDER
from tools.bench.file_jobs import run_job
from tools.bench.measure import NEARDUP_DB, disk_bytes, interleave
from tools.bench.workbench import sample


@click.command(help=__doc__)
@click.argument("other", type=click.Path(exists=True))
@click.option("--corpus", type=click.Path(exists=True, path_type=Path), default=DEFAULT_FOLDER)
@click.option("--pages", default=10_000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
def main(other: str, corpus: Path, pages: int, repeats: int) -> None:
    programs = {"ours": NEARDUP_DB, "other": ("env", "-u", "PYTHONPATH", os.fspath(other))}
    with TemporaryDirectory(dir=corpus) as scratch:
        (folder := Path(scratch) / "pages").mkdir()
        for at, page in enumerate(sample(sorted((corpus / "html").rglob("*.html")), pages)):
            shutil.copy(page, folder / f"{at}.html")
        job = partial(run_job, verb="add", source=folder, scratch=scratch)
        runs = interleave({name: partial(job, each) for name, each in programs.items()}, repeats)
        size = disk_bytes(folder) / 1e6
    ours, theirs = (median(run.seconds for run in each) for each in runs.values())
    peak = max(run.peak_megabytes for run in runs["ours"])
    print(f"{size:.0f} MB in {ours:.2f} s, with {peak:.0f} MB of private memory.")
    print(f"The other took {theirs:.2f} s, so this is {theirs / ours:.2f} times as fast.")


if __name__ == "__main__":
    main()
