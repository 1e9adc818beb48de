from pathlib import Path

from tests.docs.inputs.rows import write_rows
from tests.texts import edited, text


def prepare():
    articles = {n: text(n, 400) for n in range(400)}
    articles |= {400 + n: edited(articles[n], 1 + n % 20, n) for n in range(100)}
    write_rows("articles.jsonl", articles)
    yield
    assert "<ins>x" in Path("review.html").read_text(encoding="utf-8")
