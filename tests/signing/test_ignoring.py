"""`ignore`, against the difference of two sets of shingles."""

import random

import numpy as np
import pytest

from neardup_db.arrays import Ragged
from neardup_db.settings import Settings
from neardup_db.signing import Signer, features, jaccard
from neardup_db.signing.kernel import available_kernels
from tests.texts import text

HEADER, FOOTER = "Welcome to the daily paper of our town", "All rights are reserved by its owners"
every_kernel = pytest.mark.parametrize("kernel", available_kernels())


def stored(signer, contents):
    signed = signer.sign(contents)
    each = (signer.signature(signed, row) for row in range(len(signed)))
    return [(signature.record, signature.features, signature.samples) for signature in each]


@every_kernel
@pytest.mark.parametrize("unit", ["word", "char", "byte"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_shingles_of_passages_do_not_count(kernel, unit, weighted):
    given = {"unit": unit, "width": 7, "weighted": weighted, "exact": True, "containment": True}
    passages = [text(n, 30) for n in range(100, 130)]
    documents = [f"{passages[n]} {text(n, 40)} été {passages[n + 1]} {text(n, 40)}" for n in (0, 5)]
    ignored = {shingle for passage in passages for shingle in features(passage, **given)}
    whole = [features(document, **given) for document in documents]
    left = [
        {key: found[key] for key in found.keys() - ignored} if weighted else found - ignored
        for found in whole
    ]
    expected = stored(Signer(Settings.create(**given), kernel), left)

    signer = Signer(Settings.create(ignore=passages, **given), kernel)
    assert stored(signer, documents) == stored(signer, whole) == expected
    assert stored(signer, Ragged.of([document.encode() for document in documents])) == expected
    for contents in (documents, whole):
        assert [features(each, ignore=passages, **given) for each in contents] == left


@every_kernel
@pytest.mark.parametrize("unit", ["word", "char"])
def test_a_document_of_passages_alone_matches_nothing(kernel, unit):
    given = {"unit": unit, "ignore": [HEADER, FOOTER]}
    shells = [HEADER, f"{HEADER}\n{FOOTER}", f"{FOOTER}. {HEADER.upper()}! {FOOTER}"]
    signer = Signer(Settings.create(**given), kernel)
    signed = signer.sign([*shells, "", f"{HEADER} 7 {FOOTER}"])
    rows = np.arange(len(signed))
    assert signer.score(signed, rows, signed, rows).tolist() == [0, 0, 0, 0, 1]
    assert signer.record.all_ignored(signed).tolist() == [True, True, True, False, False]
    assert [features(shell, **given) for shell in shells] == [set()] * 3


def test_shingles_that_straddle_an_edge_tell_short_texts_apart():
    assert jaccard(f"{HEADER} yes {FOOTER}", f"{HEADER} no {FOOTER}", ignore=[HEADER, FOOTER]) == 0
    assert features(f"{HEADER} yes", ignore=[HEADER]) == {"paper of our town yes"}


def test_a_passage_or_line_shorter_than_the_width_stops_only_its_own_copies():
    ignore = ["Access denied\nJust a moment...", "Not found"]
    for wall in ("ACCESS DENIED", "Just a moment", "Not found."):
        assert jaccard(wall, wall, ignore=ignore) == 0
    longer = "The key was not found in the drawer"
    assert features(longer, ignore=ignore) == features(longer)


def test_passages_are_read_as_documents_are():
    assert features("Crème <b", symbols=True, accents=False, ignore=["CREME < B"]) == set()
    assert features("a b", ignore=["..."]) == {"a b"}


@pytest.mark.parametrize("seed", range(30))
def test_kernels_and_features_agree_where_passages_crowd(seed):
    rng = random.Random(seed)
    words = ["a", "b", "cd", "é", "日", "+"]
    passages = [" ".join(rng.choices(words, k=rng.randint(1, 9))) for _ in range(4)]
    documents = [" ".join(rng.choices(passages * 4 + words, k=rng.randrange(5))) for _ in range(30)]
    given = {"unit": rng.choice(["word", "char", "byte"]), "width": rng.randint(1, 6)}
    settings = Settings.create(ignore=passages, exact=True, weighted=seed % 2 == 0, **given)
    found = [features(document, **settings.keywords()) for document in documents]
    signers = [Signer(settings, kernel) for kernel in available_kernels()]
    first, *others = (stored(signer, documents) for signer in signers)
    assert others == [first] * len(others)
    assert [each[1] for each in stored(signers[0], found)] == [each[1] for each in first]
