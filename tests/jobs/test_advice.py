"""Advice names the option for short rows, code and shared passages, and leaves prose alone."""

import inspect
import json
import pydoc_data.topics
import random
import statistics

import pytest

from neardup_db import dedupe, plan
from neardup_db.jobs.advice import SAMPLE_SIZE, Sample
from neardup_db.results import Document
from tests.cli.commands import run
from tests.texts import text

PARAGRAPHS = [part for topic in pydoc_data.topics.topics.values() for part in topic.split("\n\n")]
PROSE = sorted(
    {part for part in PARAGRAPHS if len(part) > 400 and part[0].isalpha() and "|" not in part}
)
FUNCTIONS = [each for _, each in inspect.getmembers(random.Random, inspect.isfunction)]
FUNCTIONS += [each for _, each in inspect.getmembers(statistics.NormalDist, inspect.isfunction)]
PROMPT = f"You are a helpful assistant. {text(0, 150)}."
CASES = {
    "prose": (PROSE, {}, None),
    "hyphens and links": (
        [f"{text(n)} a well-known, up-to-date [1] https://a.org/b_c?d={n}" for n in range(40)],
        {},
        None,
    ),
    "titles": ([text(n, 9) for n in range(40)], {"preset": "noisy"}, "--preset noisy"),
    "code": (list(map(inspect.getsource, FUNCTIONS)), {"preset": "code"}, "--symbols"),
    "sums": ([f"What is {n} {'+-*'[n % 3]} 7?" for n in range(40)], {"symbols": True}, "--symbols"),
    "emoji": (["🔥🔥", "😀", "👍", text(1), text(2)], {"symbols": True}, "--symbols"),
    "chats": ([f"{PROMPT} {text(n, 60)}" for n in range(1, 40)], {"ignore": [PROMPT]}, "--ignore"),
}


def by_plan(texts, settings, folder):
    return plan(sample=enumerate(texts), thresholds=[0.8], **settings).advice


def by_dedupe(texts, settings, folder):
    (source := folder / "in.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in texts))
    return dedupe(folder / "index", source, dry_run=True, **settings).advice


@pytest.mark.parametrize("way", [by_plan, by_dedupe])
@pytest.mark.parametrize("case", CASES)
def test_advice_names_the_option_until_it_is_used(tmp_path, way, case):
    texts, cure, option = CASES[case]
    assert len(texts) >= 5
    if option is None:
        assert not way(texts, {}, tmp_path)
    else:
        assert option in " ".join(way(texts, {}, tmp_path))
        assert option not in " ".join(way(texts, cure, tmp_path))


def test_both_verbs_print_it(tmp_path):
    (source := tmp_path / "in.txt").write_text("\n".join(text(n, 9) for n in range(40)))
    for verb in (["plan"], ["dedupe", tmp_path / "index", "--dry-run"]):
        assert "--preset noisy" in run(*verb, source, "--input-format=lines").stderr


def test_a_sample_is_bounded_and_spans_the_stream():
    sample = Sample()
    assert sum(1 for _ in sample.watch(Document(n, "a") for n in range(100_000))) == 100_000
    ids = [row.id for row in sample._rows]
    assert SAMPLE_SIZE <= len(ids) < 2 * SAMPLE_SIZE
    assert statistics.mean(ids) == pytest.approx(50_000, rel=0.02)
