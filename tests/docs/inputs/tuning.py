import json
from pathlib import Path

from tests.texts import edited, text


def prepare():
    rows = (
        {"id": f"{work}-{copy}", "text": edited(text(work, 20), 3 * copy, work), "work": work}
        for work in range(300)
        for copy in range(2)
    )
    Path("citations.jsonl").write_text("\n".join(map(json.dumps, rows)))
    yield
