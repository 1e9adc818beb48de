import json
from pathlib import Path

from tests.texts import text


def prepare():
    questions = [text(n, 70) for n in range(28)] + ["What is 12 + 7?", "What is 12 * 7?"]
    with Path("chats.jsonl").open("w") as file:
        for n, question in enumerate(questions + questions[:2]):
            content = [{"type": "text", "text": question}] if n % 3 else question
            turns = {"system": text("prompt", 900), "user": content, "assistant": text(-n - 1, 10)}
            messages = [{"role": role, "content": said} for role, said in turns.items()]
            print(json.dumps({"id": n, "rating": n, "messages": messages}), file=file)
    yield
    kept = map(json.loads, Path("clean/chats.jsonl").read_text().splitlines())
    assert [row["id"] for row in kept] == list(range(2, 32))
