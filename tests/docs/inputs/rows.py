import json
from pathlib import Path


def write_rows(path, rows):
    """Save a dict from ids to texts as JSON Lines, and give the lines."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    lines = [json.dumps({"id": id, "text": content}) + "\n" for id, content in rows.items()]
    Path(path).write_text("".join(lines))
    return lines
