from pathlib import Path

from tests.docs.inputs.rows import write_rows
from tests.texts import text


def prepare():
    write_rows("march/pages.jsonl", {f"m{n}": text(n) for n in range(100)})
    april = write_rows("april/pages.jsonl", {f"a{n}": text(90 + n) for n in range(100)})
    yield
    assert Path("clean/april/pages.jsonl").read_text() == "".join(april[10:])
