import json
from pathlib import Path

from tests.texts import text


def prepare():
    prompt = f"You are the help desk of a library. {text(1000, 800)} Never guess."
    with Path("chats.jsonl").open("w") as file:
        for n in range(40):
            turns = [
                {"role": "system", "content": prompt},
                {"role": "user", "content": text(n, 12)},
            ]
            print(json.dumps({"id": n, "messages": turns}), file=file)
    yield
