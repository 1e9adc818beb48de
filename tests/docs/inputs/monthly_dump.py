from pathlib import Path

from tests.docs.inputs.rows import write_rows
from tests.texts import edited, text


def prepare():
    march = {f"m{n}": text(n, 200) for n in range(100)}
    april = {f"a{n}": text(100 + n, 200) for n in range(100)}
    march["m60"], april["a70"] = march["m2"], april["a5"]
    april["a10"] = edited(march["m7"])
    write_rows("dumps/2026-03/pages.jsonl", march)
    lines = write_rows("dumps/2026-04/pages.jsonl", april)
    yield
    del lines[70], lines[10]
    assert Path("clean/2026-04/pages.jsonl").read_text() == "".join(lines)
