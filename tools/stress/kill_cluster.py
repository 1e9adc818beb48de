"""Kill the caller, a worker or the scheduler of a dedupe on Dask, and check that it resumes.

    python -m tools.stress.kill_cluster [--kills 50] [--s3]

Each trial dedupes two months with --exact, by `dedupe --scheduler` or by `shuffle --dedupe`, on one
to three workers. After each SIGKILL the same command is given again. The outputs must equal those
of a local run byte for byte, and so must the ids in the index. With --s3, the sources, the outputs,
the signatures and the work files are on a mock of S3 on loopback.
"""

from __future__ import annotations

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import click
import fsspec

from neardup_db import Index, dedupe
from tools.local_cluster import LocalCluster
from tools.stress.kill_dedupe import write_sources

# Says when the imports are over, since a kill before that would prove nothing.
_RUNNER = """
import distributed, neardup_db.jobs.distributed.dedupe.job
from neardup_db.cli import main
from neardup_db.jobs.distributed.shuffle import course
course.PARTITION_BYTES = 1 << 20
print(flush=True)
main()
"""
_PROJECT = Path(__file__).resolve().parents[2]
_RULES = (("first", False), ("longest", True))
_MONTHS = {"march": "earlier.jsonl", "april": "in"}
# Only an index gives a reused id another name.
_ALIAS = re.compile(rb', "stored_as": "[^"]*"')


def mock_s3(stack: ExitStack, folder: Path) -> str:
    """The URL of an empty bucket. Child processes find the endpoint in the environment."""
    import logging

    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    stack.callback(server.stop)
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")
    os.environ |= dict.fromkeys(("AWS_ENDPOINT_URL", "FSSPEC_S3_ENDPOINT_URL"), endpoint)
    nowhere = str(folder / "none")
    os.environ |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), nowhere)
    os.environ |= {"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    fsspec.config.conf["s3"] = {"endpoint_url": endpoint}
    fsspec.filesystem("s3").mkdir("bucket")
    return "s3://bucket"


def files_in(top: str) -> dict[str, bytes]:
    files, path = fsspec.url_to_fs(top)
    files.invalidate_cache()
    return {name.removeprefix(path): files.cat_file(name) for name in files.find(path)}


def ids_in(index: Path) -> list[str | int]:
    with Index(index, readonly=True) as opened:
        return list(opened)


class Trials:
    """Runs on a cluster that is started again whenever its scheduler has been killed."""

    def __init__(self, folder: Path, top: str, seed: int) -> None:
        self.folder, self.top, self.chance = folder, top, random.Random(seed)
        self.report = Counter(kills=0, differences=0)
        self._cluster: LocalCluster | None = None
        self._seconds = 2.0

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()
        self._cluster = None

    def trial(self, number: int, most_kills: int) -> None:
        has_index, (keep, annotate) = number % 2, _RULES[number // 2 % len(_RULES)]
        out, index = f"{self.top}/trial-{number}", self.folder / f"index-{number}"
        for month, source in _MONTHS.items():
            verb = ["dedupe", str(index)] if has_index else ["shuffle", "--dedupe"]
            if not has_index:
                verb += ["--signatures", f"{out}-kept/{month}", "--partition-mb", "1"]
                verb += ["--against", f"{out}-kept/march"] * (month == "april")
            command = [*verb, f"{self.top}/{source}", "--exact", "--keep", keep]
            command += ["--annotate"] * annotate + ["--out", f"{out}/{month}"]
            command += [f"--{name}={out}/{month}.{name}" for name in ("dropped", "rejects")]
            for _ in range(self.chance.randint(1, 3)):
                if self.report["kills"] < most_kills:
                    self._run(command, self.chance.choice(("caller", "worker", "scheduler")))
            self._run(command, None)
        expected, found = files_in(str(self.folder / f"local-{keep}")), files_in(out)
        if has_index:
            self.report["differences"] += ids_in(index) != ids_in(self.folder / keep)
        else:
            expected, found = (
                {n: _ALIAS.sub(b"", d) for n, d in f.items()} for f in (expected, found)
            )
        self.report["differences"] += found != expected
        self.report["trials"] += 1

    def _run(self, command: list[str], victim: str | None) -> None:
        if self._cluster is None:
            folder = Path(tempfile.mkdtemp(dir=self.folder))
            self._cluster = LocalCluster(folder, self.chance.randint(1, 3))
            self._cluster.wait_for_workers()
        with subprocess.Popen(
            [sys.executable, "-c", _RUNNER, *command, "--scheduler", self._cluster.address],
            env={**os.environ, "PYTHONPATH": str(_PROJECT)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as caller:
            assert caller.stdout is not None
            caller.stdout.readline()
            started = time.monotonic()
            with suppress(subprocess.TimeoutExpired):
                caller.wait(self.chance.uniform(0, self._seconds) if victim else 0)
            if victim and caller.poll() is None:
                self.report.update(["kills", f"kills of a {victim}"])
                if victim == "caller":
                    caller.kill()
                elif victim == "worker":
                    self._cluster.replace_worker()
                else:
                    self.close()
            errors = caller.communicate()[1].decode()
        if not victim:
            self._seconds = (self._seconds + time.monotonic() - started) / 2
        self.report["runs that resumed"] += "Resumed" in errors
        lost = victim == "scheduler" and "scheduler" in errors and "Traceback" not in errors
        if caller.returncode > 0 and not lost:
            raise RuntimeError(f"{command} failed after a kill of {victim}: {errors}")


@click.command(help=__doc__)
@click.option("--kills", default=50, show_default=True)
@click.option("--rows", default=6000, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--s3", is_flag=True)
def main(kills: int, rows: int, seed: int, s3: bool) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_sources(data := folder / "data", rows, random.Random(seed))
        top = mock_s3(stack, folder) if s3 else str(data)
        for name, content in files_in(str(data)).items() if s3 else ():
            fsspec.filesystem("s3").pipe_file(top + name, content)
        for keep, annotate in _RULES:
            for month, source in _MONTHS.items():
                out = folder / f"local-{keep}" / month
                dedupe(
                    folder / keep,
                    f"{top}/{source}",
                    out,
                    dropped=f"{out}.dropped",
                    rejects=f"{out}.rejects",
                    keep=keep,
                    annotate=annotate,
                    exact=True,
                )
        trials = Trials(folder, top, seed)
        stack.callback(trials.close)
        while trials.report["kills"] < kills or trials.report["trials"] < 2:
            trials.trial(seed + trials.report["trials"], kills)
    for name, count in trials.report.items():
        click.echo(f"{name}: {count}")
    sys.exit(1 if trials.report["differences"] else 0)


if __name__ == "__main__":
    main()
