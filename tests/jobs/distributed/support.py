import json
import random
from dataclasses import replace

from neardup_db import Document
from neardup_db.sources import Reader, find_sources
from tests.texts import edited, text


def awkward_rows(seed, count):
    """Near-duplicates and copies, under ids that repeat, change type, or are missing."""
    chance = random.Random(seed)
    rows = []
    for _ in range(count):
        content = text(chance.randrange(count // 8), 80)
        if chance.random() < 0.6:
            content = edited(content, chance.randint(1, 3), chance.randrange(4))
        number = chance.randrange(2 * count)
        id = chance.choice([number, str(number), f'"é\ud800\n{number}', None])
        row = {"id": id, "text": "" if chance.random() < 0.05 else content, "lang": number}
        if rows and chance.random() < 0.15:
            earlier = chance.choice(rows)
            row = chance.choice([earlier, row | {"id": earlier["id"]}])
        rows.append(row)
    return rows


def write_rows(folder, rows, files=1):
    folder.mkdir(exist_ok=True)
    step = -(-len(rows) // files)
    for number in range(files):
        lines = (json.dumps(row) + "\n" for row in rows[number * step : (number + 1) * step])
        (folder / f"{number:03}.jsonl").write_text("".join(lines))
    return folder


def documents_in(sources, options=None, on_reject=None):
    for row in Reader(find_sources(sources), options, on_reject=on_reject):
        yield Document(row.id, row.content, row.meta, row.seen, row.source.label, row.number)


def contents(index):
    """Everything stored, oldest first, but for the times."""
    return [replace(index.get(id), added=None, seen=None) for id in index]


def in_order(pairs):
    """A list and not a set, so that a pair found twice shows. 7 differs from "7"."""
    return sorted(map(repr, pairs))


def pairs_of(index):
    return in_order((pair.a, pair.b, pair.similarity) for pair in index.pairs())


def pairs_in(folder):
    lines = (line for file in folder.glob("*.jsonl") for line in file.read_text().splitlines())
    return in_order(tuple(json.loads(line).values()) for line in lines)
