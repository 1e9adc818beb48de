import pickle
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from neardup_db.arrays import Ragged
from neardup_db.errors import InputError, LimitError, UsageError
from neardup_db.settings import Settings
from neardup_db.signing import Signature, Signatures, Signer
from neardup_db.signing.kernel import available_kernels

TEXTS = [" ".join(f"w{n}" for n in range(start, start + 60)) for start in (0, 5, 1000)]
FEATURES = {"unit": "feature"}
WEIGHTS = {"unit": "feature", "weighted": True}


@pytest.fixture(params=available_kernels())
def make(request):
    return lambda **settings: Signer(Settings.create(**settings), request.param)


def similarity(signer, a, b):
    signed = signer.sign([a, b])
    return signer.score(signed, np.array([0]), signed, np.array([1]))[0]


def test_record_sizes(make):
    assert make().record.size == 188
    assert make(preset="compact").record.size == 62
    assert make().sign([]).records.shape == (0, 188)


def test_size_counts_distinct_features_or_their_weight(make):
    def sizes(signer, contents):
        return signer.sign(contents).records.view(signer.record.dtype)["size"].ravel().tolist()

    assert sizes(make(width=2), ["a b a b a", "...", "a"]) == [2, 0, 1]
    assert sizes(make(width=2, weighted=True), ["a b a b a", "..."]) == [4, 0]
    tiny, huge, *others = sizes(
        make(**WEIGHTS), [{1: 1e-320}, {1: 1e308, 2: 1e308}, {1: 0}, {1: 2.5}]
    )
    assert 0 < tiny < huge < np.inf
    assert others == [0, 2.5]


def test_only_equal_sets_score_one(make):
    signer, numbers = make(**FEATURES), np.arange(200_000)
    assert similarity(signer, numbers, np.concatenate([numbers[::-1], numbers[:9]])) == 1
    assert 0.99 < similarity(signer, numbers, numbers + 1) < 1
    assert similarity(signer, [], []) == 0


@pytest.mark.parametrize("exact", [False, True])
def test_small_sets_reach_their_exact_ratio(make, exact):
    signer = make(**FEATURES, exact=exact)
    scores = [similarity(signer, range(n, n + 4), range(n, n + 5)) for n in range(0, 200, 5)]
    assert max(scores) == 0.8
    assert scores.count(0.8) >= (40 if exact else 37)


def test_containment_samples_are_a_consistent_share_of_the_features(make):
    signed = make(**FEATURES, containment=True, exact=True).sign([range(8000), range(100), []])
    whole, part, empty = (signed.samples[row].view("<u8").tolist() for row in range(3))
    assert whole == sorted(set(whole))
    assert 1850 < len(whole) < 2150
    assert set(part) == set(whole) & set(signed.features[1].view("<u8").tolist())
    assert empty == []
    assert np.bincount([sample >> 62 for sample in whole]).min() > 420


def test_scores_from_unaligned_storage(make):
    signer = make(exact=True, weighted=True)
    signed = signer.sign(TEXTS)
    shifted = np.frombuffer(b"." + signed.features.data.tobytes(), np.uint8)[1:]
    stored = Signatures(signed.records, Ragged(shifted, signed.features.offsets), None)
    assert signer.score(stored, np.zeros(3, int), signed, np.arange(3)).tolist() == [1, 51 / 61, 0]
    for row in (3, -1):
        with pytest.raises(IndexError):
            signer.score(stored, np.array([row]), signed, np.array([0]))
    with pytest.raises(UsageError):
        signer.score(Signatures(signed.records), np.array([0]), signed, np.array([0]))


@pytest.mark.parametrize(
    ("settings", "content", "message"),
    [
        ({}, None, "not NoneType"),
        ({}, 7, "not int"),
        ({}, ["red", "car"], "need unit='feature'"),
        ({}, {1, 2}, "a shingle is a str"),
        ({}, {"red car": 2}, "weighted=True"),
        ({}, b"caf\xe9", "not UTF-8"),
        ({"unit": "byte"}, {"text"}, "a shingle is bytes"),
        (FEATURES, "red car", "collection of features"),
        (FEATURES, b"red car", "collection of features"),
        (FEATURES, iter([1]), "not list_iterator"),
        (FEATURES, [1, None], "NoneType"),
        (FEATURES, [1, [2]], "not the list"),
        (FEATURES, [1.5], "neighborhood"),
        (FEATURES, np.array([1.0]), "neighborhood"),
        (FEATURES, np.ones((2, 2), int), "one dimension"),
        (FEATURES, np.array(3), "one dimension"),
        (FEATURES, np.ones(3, bool), "flatnonzero"),
        (FEATURES, np.array(["2020"], "M8[ns]"), "integers or strings"),
        *((WEIGHTS, {"a": 1, "b": weight}, "weight of 'b'") for weight in (-1, -0.5, "2", None)),
        *((WEIGHTS, {"b": weight}, "weight of 'b'") for weight in (np.nan, np.inf, 10**400, 1j)),
        (WEIGHTS, {"a": 1, "b": Decimal("NaN")}, "weight of 'b'"),
    ],
)
def test_the_first_bad_content_is_named(make, settings, content, message):
    with pytest.raises(InputError, match=message) as caught:
        make(**settings).sign([set(), content, None])
    assert caught.value.position == 1


def test_a_document_past_the_limit_is_refused_unread(make):
    for huge in (range(2**30 + 1), np.broadcast_to(1, 2**30 + 1)):
        with pytest.raises(LimitError, match="1,073,741,824") as caught:
            make(**FEATURES).sign([[1], huge])
        assert caught.value.position == 1


@pytest.mark.parametrize("full", [False, True])
def test_a_signature_stands_in_for_its_document(make, full):
    signer = make(exact=full, containment=full, weighted=full)
    signed = signer.sign([*TEXTS, ""])
    signatures = [signer.signature(signed, row) for row in range(4)]
    assert len(set(signatures)) == 4
    stored = [Signature.from_bytes(bytes(signature)) for signature in signatures]
    assert stored == pickle.loads(pickle.dumps(signatures)) == signatures
    mixed = signer.sign([stored[0], TEXTS[1], stored[2], stored[3]])
    joined = Signatures.concatenate([mixed.take(np.array([3, 2])), mixed.take(np.array([1, 0]))])
    assert [signer.signature(joined, row) for row in range(4)] == signatures[::-1]


def test_foreign_and_damaged_signatures_are_refused(make):
    signer = make(exact=True)
    signature = signer.signature(signer.sign(TEXTS), 0)
    with pytest.raises(InputError, match="other settings"):
        make(exact=True, seed=1).sign([signature])
    features = signature.features
    for parts in (
        {"record": b"short"},
        {"samples": features},
        *({"features": bad} for bad in (b"", features[1:], features[8:] + features[:8])),
    ):
        with pytest.raises(InputError, match="damaged"):
            signer.sign([replace(signature, **parts)])
    data = signature.to_bytes()
    for place in range(len(data)):
        for bad in (data[:place], data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]):
            with pytest.raises(InputError):
                Signature.from_bytes(bad)
