"""A short, seeded run of the corruption tool, and proof that it can fail."""

import os

from neardup_db import CheckReport, Index
from neardup_db.cli import VERBS
from tests.crash.support import forks
from tools.stress import corruption, uses, workload

pytestmark = forks


def test_every_call_and_verb_answers_rightly_or_refuses(tmp_path):
    totals, failures = corruption.run(6, seed=0, folder=tmp_path)
    assert failures == []
    assert {corruption.SAME, corruption.REFUSED} < {outcome for _, outcome in totals}


def test_the_tool_tries_every_call_and_verb():
    tried = uses.all_uses().keys()
    calls = {name for name in dir(Index) if not name.startswith("_")}
    assert calls - tried - uses.THROUGH_VERBS == {"close", "path", "settings"}
    verbs = {verb for names in VERBS.values() for verb in names if f"verb {verb}" not in tried}
    assert verbs <= uses.WITHOUT_INDEX


def test_the_tool_notices_crashes_wrong_answers_and_a_blind_check(tmp_path, monkeypatch):
    tool = os.getpid()
    reads = {
        "crashes": lambda index: os.getpid() == tool or os.abort(),
        "errs": lambda index: os.getpid(),
        "query_many": uses.READS["query_many"],
    }
    monkeypatch.setattr(uses, "READS", reads)
    for name in ("WRITES", "READING_VERBS"):
        monkeypatch.setattr(uses, name, {})
    monkeypatch.setattr(workload, "audit_here", lambda *_: CheckReport(True, 0))
    totals, _ = corruption.run(4, seed=0, folder=tmp_path)
    assert {"CRASH", "WRONG", "LOST"} <= {outcome for _, outcome in totals}
