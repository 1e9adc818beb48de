import math

import pytest

from neardup_db.engine.format.manifest import Manifest, Run
from neardup_db.engine.lsm import merge_policy


def flush(manifest, postings, stale=0):
    start = manifest.runs[-1].stop if manifest.runs else 0
    run = Run(manifest.new_table(), start, start + 100, postings, 100, stale)
    manifest.set_runs((*manifest.runs, run))
    return run


@pytest.mark.parametrize(
    ("sizes", "ratio", "count"),
    [
        ([], 1, 0),
        ([5], 0, 0),
        ([10, 10, 10], 2.6, 0),
        ([10, 10, 10, 10], 2.6, 4),
        ([1000, 10, 10, 10, 10], 2.6, 4),
        ([80, 9], 1 / 8, 0),
        ([80, 10], 1 / 8, 2),
        ([1, 1000, 10], 2.6, 3),
    ],
)
def test_a_run_is_merged_once_the_newer_ones_outweigh_it(sizes, ratio, count):
    assert merge_policy.runs_to_merge(sizes, ratio) == count


@pytest.mark.parametrize("patient", [False, True])
def test_runs_and_rewrites_grow_with_the_logarithm_of_the_size(patient):
    manifest, flushes, size, rewritten, most_runs = Manifest(), 4096, 16384, 0, 0
    for _ in range(flushes):
        flush(manifest, size)
        merge_policy.start_merge(manifest, patient=patient)
        *older, newest = manifest.runs
        if moved := sum(postings for _, postings in newest.inputs):
            manifest.set_runs((*older, newest._replace(postings=moved, inputs=())))
        rewritten, most_runs = rewritten + moved, max(most_runs, len(manifest.runs))
    assert sum(run.postings for run in manifest.runs) == flushes * size
    assert most_runs <= (2 if patient else 0.5) * math.log2(flushes)
    # What writes pay in must cover what merges do, or runs would pile up.
    assert rewritten / (flushes * size) <= merge_policy.CREDIT_PER_POSTING


@pytest.mark.parametrize(("oldest", "runs_left"), [(200, 1), (400, 2)])
def test_a_bulk_merge_takes_along_an_older_run_that_it_outgrows(oldest, runs_left):
    manifest = Manifest()
    for size in (oldest, 100, 100, 100, 100):
        flush(manifest, size)
    merge_policy.start_merge(manifest, patient=True)
    assert len(manifest.runs) == runs_left


def test_a_merge_under_way_is_left_alone():
    manifest = Manifest()
    first, second = flush(manifest, 100), flush(manifest, 100)
    merge_policy.start_merge(manifest, patient=False)
    (merging,) = manifest.runs
    assert merging.inputs == ((first.table, 100), (second.table, 100))
    assert (merging.start, merging.stop, merging.documents) == (0, 200, 200)
    newest = flush(manifest, 5000)
    merge_policy.start_merge(manifest, patient=False)
    assert manifest.runs == (merging, newest)


def test_only_a_run_that_lost_many_documents_is_purged():
    manifest = Manifest()
    healthy, stale = flush(manifest, 1000, stale=5), flush(manifest, 1000, stale=60)
    for _ in range(2):
        merge_policy.start_purges(manifest)
        kept, purge = manifest.runs
        assert kept == healthy
        assert (purge.inputs, purge.swept, purge.documents) == (((stale.table, 1000),), 100, 40)


def test_credit_is_kept_only_while_there_is_a_merge_and_is_spent_in_bounded_steps():
    manifest = Manifest(credit=10**12)
    flush(manifest, 10**10, stale=90)
    assert merge_policy.credit_after_commit(manifest) == 0
    merge_policy.start_purges(manifest)
    assert merge_policy.credit_after_commit(manifest) > 10**12
    assert merge_policy.SMALLEST_STEP <= merge_policy.step_size(manifest) <= 1 << 22
