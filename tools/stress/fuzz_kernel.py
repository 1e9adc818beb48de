"""Run the C kernel under AddressSanitizer and UndefinedBehaviorSanitizer.

    python -m tools.stress.fuzz_kernel --seconds 300

First libFuzzer drives the pipeline with arbitrary bytes and strings (fuzz_kernel.c), which needs
clang. Then the tests of signing, the store and the model run on sanitized builds of both C
modules. Any finding ends the run with a report and a status other than 0.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from itertools import product
from pathlib import Path

import click

from neardup_db.signing.unicode import table_bytes

ROOT = Path(__file__).parents[2]
NATIVE = ROOT / "neardup_db" / "signing" / "native"
FLAGS = [
    *("-O1", "-g", "-ffp-contract=off", "-pthread", "-DEXACT_BUFFERS"),
    *("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
]
STARTING_TEXT = (
    "The café, a<=b 👍🏽 ذَهَـب ｶﾞ日本語 น้ำ 한\u1100\u1161\u11a8 ﷺ a\u0301\u0323\u0345\u00ad "
    + "long" * 20
)


def run(*command: str | Path, cwd: Path, **variables: str) -> None:
    status = subprocess.run(command, cwd=cwd, env=os.environ | variables, check=False).returncode
    if status:
        raise click.ClickException(f"{command[0]} failed. What it left is in {cwd}")


def fuzz(folder: Path, seconds: int) -> None:
    pipelines = set(NATIVE.glob("*.c")) - {NATIVE / "module.c"}
    sources = ROOT / "tools" / "stress" / "fuzz_kernel.c", *pipelines
    run("clang", *FLAGS, "-fsanitize=fuzzer", *sources, "-lm", "-o", "fuzzer", cwd=folder)
    for number, (symbols, accents) in enumerate(product((False, True), (True, False))):
        (folder / str(number)).write_bytes(table_bytes(symbols, accents))
    (folder / "inputs").mkdir()
    for form, encoding in ((0, "latin-1"), (0, "utf-8"), (1, "utf-16-le"), (2, "utf-32-le")):
        text = STARTING_TEXT.encode(encoding, "replace")
        (folder / "inputs" / encoding).write_bytes(bytes([form, 0, 4, 3, 7, 7, 1, 4]) + text)
        parity = bytes([form, 0, 1, 3, 7, 0, 0, 0]) + text + bytes(range(256)) * 20
        (folder / "inputs" / f"{encoding}-parity").write_bytes(parity)
        with_options = bytes([form, 0xC0 + form, 2, 3, 7, 7, 0, 0xC4])
        (folder / "inputs" / f"{encoding}-options").write_bytes(with_options + text)
    options = f"-max_total_time={seconds}", "-max_len=12000", "-len_control=20", "-verbosity=0"
    run(folder / "fuzzer", "inputs", *options, "-print_final_stats=1", cwd=folder)


def run_sanitized_tests(folder: Path) -> None:
    """The tests run on a copy, so that the installed kernel stays as it is."""
    skipped = shutil.ignore_patterns("*.so", "__pycache__")
    for name in ("neardup_db", "tests", "tools"):
        shutil.copytree(ROOT / name, folder / name, ignore=skipped)
    shutil.copy(ROOT / "pyproject.toml", folder)
    headers, suffix = sysconfig.get_path("include"), sysconfig.get_config_var("EXT_SUFFIX")
    for module in (Path("neardup_db/signing/_kernel"), Path("neardup_db/store/codec/_blocks")):
        sources, built = (ROOT / module.parent).glob("native/*.c"), f"{module}{suffix}"
        run("gcc", *FLAGS, "-shared", "-fPIC", "-I", headers, *sources, "-o", built, cwd=folder)
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    run(
        *(sys.executable, "-m", "pytest", "-q", "--capture=sys"),
        *("tests/signing", "tests/store", "tests/model"),
        cwd=folder,
        LD_PRELOAD=runtime,
        # Python leaves much unfreed at exit, and its own allocator would hide overruns.
        ASAN_OPTIONS="detect_leaks=0",
        PYTHONMALLOC="malloc",
        # Fails, where the tests would otherwise pass on the numpy twin alone.
        NEARDUP_DB_KERNEL="portable",
    )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seconds", type=click.IntRange(1), default=60, help="How long to fuzz.")
def main(seconds: int) -> None:
    for compiler in ("clang", "gcc"):
        if not shutil.which(compiler):
            raise click.ClickException(f"This needs {compiler}, with its sanitizer libraries")
    folder = Path(tempfile.mkdtemp(prefix="fuzz-kernel-"))
    fuzz(folder, seconds)
    run_sanitized_tests(folder)
    shutil.rmtree(folder)
    click.echo("No findings.")


if __name__ == "__main__":
    main()
