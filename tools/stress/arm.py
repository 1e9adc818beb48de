"""Run the kernel tests, the pinned signatures and the format fixtures on emulated 64-bit Arm.

Needs Debian with `qemu-user` and `gcc-aarch64-linux-gnu`. Debian's Arm build of Python and the Arm
wheels go into FOLDER, and nothing is installed. Further ARGUMENTS go to pytest, in place of those.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import click

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
TESTS = [
    f"tests/signing/test_{name}.py" for name in ("kernels", "pinned", "parity", "runs", "ragged")
]
TESTS += ["tests/format", "tests/store/codec"]
COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
NATIVE = "import neardup_db.signing._kernel as kernel, neardup_db.store.codec._blocks"
# QEMU 7 keeps a record of every mapped page, so the usual room to grow would exhaust its memory.
SMALLER_MAPS = "_HEADROOM = _HEADROOM_AMONG_MANY = 1 << 28\n"


def run(*command: str | Path, **options: object) -> None:
    if subprocess.run(command, **options).returncode:
        raise click.ClickException(f"This failed: {shlex.join(map(str, command))}")


def unpack_python(folder: Path) -> None:
    """With package lists of its own, so that apt takes this machine for an empty Arm one."""
    for name in ("lists/partial", "cache/archives/partial"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "status").touch()
    options = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "APT::Sandbox::User": "root",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::Status": folder / "status",
        "Dir::Cache": folder / "cache",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    run(*apt, "update")
    packages = "python3-minimal", "libpython3-dev", "libstdc++6"
    run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
    for package in (folder / "cache" / "archives").glob("*.deb"):
        run("dpkg-deb", "-x", package, folder / "unpacking")
    (folder / "unpacking").rename(folder / "system")


def fetch_wheels(target: Path, version: str) -> None:
    project = PROJECT["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["html"], "pytest"]
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_27", "_2_28")]
    options = [f"--python-version={version}", "--only-binary=:all:", f"--target={target}"]
    run(sys.executable, "-m", "pip", "install", "-q", *platforms, *options, *wanted)


def build(system: Path, version: str, tree: Path) -> None:
    """Copy the project, and compile its C modules as pyproject.toml says."""
    shutil.rmtree(tree, ignore_errors=True)
    for name in ("neardup_db", "tests", "tools"):
        shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("*.so"))
    shutil.copy(ROOT / "pyproject.toml", tree)
    with (tree / "neardup_db/store/environment.py").open("a") as module:
        module.write(SMALLER_MAPS)
    headers = f"-I{system}/usr/include/python{version}", f"-idirafter{system}/usr/include"
    for module in PROJECT["tool"]["setuptools"]["ext-modules"]:
        flags = "-shared", "-fPIC", *headers, *module["extra-compile-args"]
        out = f"{module['name'].replace('.', '/')}.so"
        run(COMPILER, *flags, *module["sources"], "-o", out, cwd=tree)


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.option("--folder", type=click.Path(path_type=Path), default=".corpus/arm", show_default=True)
@click.argument("arguments", nargs=-1)
def main(folder: Path, arguments: tuple[str, ...]) -> None:
    if not (shutil.which(COMPILER) and shutil.which(EMULATOR)):
        raise click.ClickException("First: apt-get install qemu-user gcc-aarch64-linux-gnu")
    folder = folder.resolve()
    system, wheels, tree, python = (
        folder / name for name in ("system", "wheels", "tree", "python")
    )
    if not system.exists():
        unpack_python(folder)
    real = (system / "usr" / "bin" / "python3").resolve()
    version = real.name.removeprefix("python")
    if not wheels.exists():
        fetch_wheels(wheels, version)
    build(system, version, tree)
    # The script stands in for `sys.executable`, so that child processes are emulated too.
    command = shlex.join([EMULATOR, "-L", str(system), "-0", str(python), str(real)])
    python.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    python.chmod(0o755)
    paths = {"PYTHONHOME": str(system / "usr"), "PYTHONPATH": f"{tree}:{wheels}"}
    inside = {"cwd": tree, "env": os.environ | paths}
    run(python, "-c", f"{NATIVE}; assert kernel.kernels() == ['neon', 'portable']", **inside)
    run(python, "-m", "pytest", "-q", *(arguments or TESTS), **inside)


if __name__ == "__main__":
    main()
