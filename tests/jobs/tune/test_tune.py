"""`tune`, held to what real indexes find with the settings that it gives."""

import json
import random
import shlex
from itertools import combinations

import pytest

from neardup_db import Index, InputError, tune
from neardup_db.jobs.tune import labels as labelling
from tests.cli.commands import rows, run
from tests.texts import text


def misread(content, rate, seed):
    chance = random.Random(seed)
    return "".join(chance.choice("lc0") if chance.random() < rate else each for each in content)


def scans(groups, start=0):
    """Three copies of each text, with letters so often wrong that few words are whole."""
    ids = [(group, copy) for group in range(start, start + groups) for copy in range(3)]
    documents = [(f"{g}-{c}", misread(text(g, 25), 0.07, 3 * g + c)) for g, c in ids]
    return documents, {f"{g}-{c}": g for g, c in ids}


def real_f1(path, documents, labels, settings):
    with Index(path, **settings) as index:
        index.add_many(documents)
        found = {frozenset((pair.a, pair.b)) for pair in index.pairs()}
    true = {frozenset((a, b)) for a, b in combinations(labels, 2) if labels[a] == labels[b]}
    return 2 * len(found & true) / (len(found) + len(true))


def test_the_settings_do_on_new_data_what_was_said(tmp_path):
    tuning = tune(*scans(80))
    assert (tuning.documents, tuning.duplicates, tuning.warnings) == (240, 240, [])
    assert tuning.f1 > 0.95
    fresh = scans(80, start=100)
    assert real_f1(tmp_path / "a", *fresh, tuning.settings) == pytest.approx(tuning.f1, abs=0.04)
    assert real_f1(tmp_path / "b", *fresh, {}) < 0.05


def test_a_fit_is_what_an_index_finds(tmp_path):
    documents, labels = scans(150)
    (only, *_) = tune(documents, labels, unit="char", width=5, threshold=0.34).ranking
    assert 0.3 < only.fit.f1 < 0.9
    real = real_f1(tmp_path / "a", documents, labels, only.settings)
    assert only.fit.f1 == pytest.approx(real, abs=0.05)


def test_held_out_labels_have_no_part_in_the_choice():
    """Labels that are noise can be fitted, but not predicted."""
    chance, gaps = random.Random(1), []
    words = text(0, 12).split()
    for _ in range(8):
        documents = [(n, " ".join(chance.choices(words, k=9))) for n in range(60)]
        tuning = tune(documents, [(n, n + 30, chance.random() < 0.25) for n in range(30)])
        gaps.append(tuning.ranking[0].fit.f1 - tuning.f1)
    assert sum(gaps) / len(gaps) > 0.05


PROMPT = text(0, 400)
NEEDS = {
    "symbols": lambda n, copy: " ".join(
        f"x{at} {'<>+-*/'[(n * 7919) ** (at + 1) % 101 % 6]}" for at in range(12)
    ),
    "accents": lambda n, copy: (
        text(n, 4)
        .replace("w", "é" if copy else "e")
        .translate({48 + at: "àáâãäåèéêë"[at] if copy else "aaaaaaeeee"[at] for at in range(10)})
    ),
    "ignore": lambda n, copy: (
        f"{PROMPT if n % 2 else ''} {text(n + 1, 8)} {text(1000 + 2 * n + copy, 3)}"
    ),
}


@pytest.mark.parametrize("option", NEEDS)
def test_an_option_is_chosen_where_it_helps_and_nowhere_else(option):
    documents = [(f"{n}-{copy}", NEEDS[option](n, copy)) for n in range(40) for copy in (0, 1)]
    tuning = tune(documents, {id: id.partition("-")[0] for id, _ in documents})
    assert tuning.settings.keys() - {"unit", "width", "threshold"} == {option}
    assert tuning.f1 > 0.9


def test_only_judged_pairs_count():
    documents = [(n, text(n // 3)) for n in range(60)]
    judged = [(n, n + 1, True) for n in range(0, 60, 3)] + [(0, "3", False), (0, "lost", False)]
    tuning = tune(documents, iter(judged))
    assert (tuning.precision, tuning.recall, tuning.duplicates) == (1, 1, 20)
    assert "'lost'" in tuning.warnings[0]


def test_many_groups_are_sampled_whole(monkeypatch):
    monkeypatch.setattr(labelling, "MAX_GROUPED", 100)
    tuning = tune(*scans(80), unit="char", width=4)
    assert (tuning.documents, tuning.duplicates) == (99, 99)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"x": 1, "y": 1}, "No document has a label"),
        ({0: 1, 1: 2, 2: None, 3: None}, "no pair of duplicates"),
        ({0: 1, 1: 1}, "no pair that is not"),
        ({0: [1]}, "not one value"),
        ([(0, 1)], "is_duplicate"),
        ([(0, 1, "no")], "is_duplicate"),
        ([(0, 1, True), (1, 0, False)], "both ways"),
        ([], "No document has a label"),
    ],
)
def test_labels_that_cannot_serve_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        tune([(n, text(n)) for n in range(4)], labels)


def test_the_verb_gives_flags_that_make_that_index(tmp_path):
    documents, labels = scans(40)
    lines = (json.dumps({"id": id, "text": each, "g": labels[id]}) for id, each in documents)
    (source := tmp_path / "in.jsonl").write_text("\n".join(lines))
    best = rows("tune", source, "--label-field=g")[0]
    run("init", tmp_path / "x", *shlex.split(best["flags"]))
    Index(tmp_path / "x", **tune(documents, labels).settings).close()

    judged = [f"{g}-0;{g}-1;TRUE\r\n{g}-0;{g + 1}-0;FALSE\r\n" for g in range(39)]
    (pairs := tmp_path / "pairs.csv").write_text("".join(["\ufeffa;b;duplicate\r\n", *judged]))
    assert "with 39 duplicate pairs" in run("tune", source, "--pairs", pairs).stderr
    pairs.write_text("a,b,duplicate\n0-0,0-1,maybe\n")
    assert "pairs.csv, line 2" in run("tune", source, "--pairs", pairs, status=1).stderr
