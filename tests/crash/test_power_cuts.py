"""A short, seeded run of the power-cut tool, and proof that it misses no sync that is taken out."""

import random
from collections import Counter

import pytest

from tests.crash.support import require_strace
from tools.stress import workload
from tools.stress.disk import Cut, File, Write
from tools.stress.power_cuts import Recording


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    require_strace()
    return Recording(tmp_path_factory.mktemp("power").resolve(), calls=4, seed=0)


@pytest.mark.parametrize("kind", ["create", "add_many", "backup", "compact", "repair", "dedupe"])
def test_a_power_cut_loses_nothing_that_was_acknowledged(recording, kind):
    states = [state for state in recording.states(1) if state[0].kind == kind]
    finished = [state for state in states if state[1]]
    totals = Counter(recording.verdicts(finished + random.Random(0).sample(states, 8)))
    assert workload.faults(totals) == [] and totals.total() > 8


@pytest.mark.parametrize(
    ("kind", "without"),
    [
        ("add_many", r"data\.mdb$"),
        ("create", r"/main$"),
        ("compact", r"CURRENT\.new$"),
        ("compact", r"/generation-\d+$"),
        ("backup", r"/copies/new$"),
        ("repair", r"/damaged-1$"),
        ("dedupe", r"/more/deeper$"),
        ("dedupe", r"/reports/new/.+"),
    ],
)
def test_a_sync_that_is_taken_out_is_noticed(recording, kind, without):
    states = (state for state in recording.states(0, without) if state[0].kind == kind and state[1])
    assert any(verdict.startswith(workload.FAULT) for verdict in recording.verdicts(states))


def test_a_write_is_torn_at_sectors_and_what_is_synced_stays():
    file = File(bytearray(b"a" * 1024), [Write(500, b"b" * 100)])
    found = {bytes(file.after(Cut(random.Random(seed), 0.5, tears=True))) for seed in range(40)}
    assert found == {
        b"a" * 500 + one * 12 + two * 88 + b"a" * 424
        for one in (b"a", b"b")
        for two in (b"a", b"b")
    }
