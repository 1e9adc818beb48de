"""The rules for when runs are merged. No I/O happens here.

Each write earns credit, counted in postings, and then spends it on the merges under way.
"""

from collections.abc import Sequence

from neardup_db.engine.format.manifest import Manifest, Run

# Every look-up visits every run. Small writes spend their time on syncing, so they can afford
# to keep runs few: a run is merged once the newer ones reach an eighth of its size.
_EAGER_RATIO = 1 / 8
# Bulk writes spend it on merging, so they wait for about four runs of a size.
_PATIENT_RATIO, _PATIENT_RUNS = 2.6, 4
# Such a merge takes along an older run that it would outgrow by this much. Left behind, that run
# would soon cause the whole to be merged again.
_OUTGROWN_RATIO = 1.6
_LARGEST_EAGER_RUN = 1 << 18
_MOST_STALE = 1 / 4

CREDIT_PER_POSTING = 24
_CREDIT_PER_COMMIT = 4096
SMALLEST_STEP = 1 << 16
_LARGEST_STEP = 1 << 20


def runs_to_merge(sizes: Sequence[int], ratio: float) -> int:
    """How many of the newest runs to merge, given sizes from oldest to newest."""
    count, newer = 0, 0
    for age, size in enumerate(reversed(sizes)):
        if age and newer >= ratio * size:
            count = age + 1
        newer += size
    return count


def start_merge(manifest: Manifest, *, patient: bool) -> None:
    runs = manifest.runs
    idle = runs[max((at + 1 for at, run in enumerate(runs) if run.inputs), default=0) :]
    patient = patient or runs[-1].postings > _LARGEST_EAGER_RUN
    sizes = [run.postings for run in idle]
    if patient and runs_to_merge(sizes, _PATIENT_RATIO) < _PATIENT_RUNS:
        return
    if count := runs_to_merge(sizes, _OUTGROWN_RATIO if patient else _EAGER_RATIO):
        manifest.set_runs((*runs[:-count], _merger(manifest, runs[-count:])))


def start_purges(manifest: Manifest) -> None:
    """Rewrite each run that has lost too many of its documents."""
    manifest.set_runs(
        tuple(
            _merger(manifest, [run]) if not run.inputs and _is_stale([run]) else run
            for run in manifest.runs
        )
    )


def credit_after_commit(manifest: Manifest) -> int:
    """Credit is not saved up, or a later write would have to spend it all at once."""
    if any(run.inputs for run in manifest.runs):
        return manifest.credit + _CREDIT_PER_COMMIT
    return 0


def step_size(manifest: Manifest) -> int:
    """Postings for one transaction: few enough that the pages it frees barely grow the file."""
    return max(SMALLEST_STEP, min(manifest.credit, manifest.postings // 16, _LARGEST_STEP))


def _is_stale(runs: Sequence[Run]) -> bool:
    return sum(run.stale for run in runs) > _MOST_STALE * sum(run.documents for run in runs)


def _merger(manifest: Manifest, runs: Sequence[Run]) -> Run:
    documents, stale = sum(run.documents for run in runs), sum(run.stale for run in runs)
    inputs = tuple((run.table, run.postings) for run in runs)
    merged = Run(manifest.new_table(), runs[0].start, runs[-1].stop, 0, documents, stale, inputs)
    if _is_stale(runs):
        return merged._replace(documents=documents - stale, stale=0, swept=merged.start)
    return merged
