from pathlib import Path

from tests.docs.inputs.rows import write_rows
from tests.texts import text


def prepare():
    questions = {f"q{n}": text(f"q{n}", 20) for n in range(50)}
    leaks = {
        17: questions["q3"].upper(),
        120: f"{questions['q8']}? {questions['q9']}?",
        254: questions["q41"].rpartition(" ")[0],
    }
    # Sharing a phrase with a question is no leak.
    inserts = leaks | {30: " ".join(questions["q5"].split()[:10])}
    pages = {
        f"page-{n}": f"{text(n, 500)} {inserts.get(n, '')} {text(n + 999, 500)}" for n in range(300)
    }
    write_rows("questions.jsonl", questions)
    lines = write_rows("train.jsonl", pages)
    yield
    clean = [line for n, line in enumerate(lines) if n not in leaks]
    assert Path("clean.jsonl").read_text() == "".join(clean)
