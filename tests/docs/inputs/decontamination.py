from pathlib import Path

from tests.docs.inputs.rows import write_rows
from tests.texts import edited, text

QUESTION = "A ferry carries 48 cars on each crossing. How many crossings does it need for 300 cars?"


def prepare():
    questions = {f"q{n}": text(f"q{n}", 20) for n in range(50)} | {"q3": QUESTION}
    riddles = {f"r{n}": text(f"r{n}", 8) for n in range(20)}
    leaks = {
        17: QUESTION.upper().replace("300", "500"),
        120: f"{questions['q8']}? {questions['q9']}?",
        254: riddles["r4"],
    }
    # Sharing a phrase with a question is no leak.
    inserts = leaks | {30: " ".join(questions["q5"].split()[:10])}
    pages = {
        f"page-{n}": f"{text(n, 200)} {inserts.get(n, '')} {text(n + 999, 200)}" for n in range(300)
    }
    write_rows("evals/questions.jsonl", questions)
    write_rows("evals/riddles.jsonl", riddles)
    write_rows("test.jsonl", {"t0": edited(pages["page-5"]), "t1": text("t1")})
    lines = write_rows("train.jsonl", pages)
    yield
    clean = [line for n, line in enumerate(lines) if n not in leaks]
    assert Path("clean/train.jsonl").read_text() == "".join(clean)
