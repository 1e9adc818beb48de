"""The merging of runs, one bounded step at a time.

A step moves postings from the front of its inputs to the end of its output, so after any commit
each posting is in exactly one table, and any process can take the next step.
"""

import numpy as np

from neardup_db.engine.format import liveness
from neardup_db.engine.format.manifest import Run
from neardup_db.engine.format.tables import FEATURES, LIVE, SAMPLES, SIGNATURES, postings_table
from neardup_db.engine.lsm import merge_policy, scan
from neardup_db.engine.lsm.writer import Writer
from neardup_db.store.rows import Rows

# Sweeping a signature costs about as much as merging this many postings.
_SWEEP_COST = 32


def advance(writer: Writer) -> None:
    """Take a step in the smallest merge under way."""
    manifest = writer.manifest
    merging = [run for run in manifest.runs if run.inputs]
    if not merging:
        return
    run = min(merging, key=lambda run: sum(size for _, size in run.inputs))
    size = merge_policy.step_size(manifest)
    if run.swept is not None and run.swept < run.stop:
        after, work = _sweep(writer, run, run.swept, size)
    else:
        after, work = _drain(writer, run, size)
    runs = (after if each is run else each for each in manifest.runs)
    manifest.set_runs(tuple(each for each in runs if each.postings or each.inputs))
    manifest.credit -= max(work, merge_policy.SMALLEST_STEP // 4)
    writer.changed = True
    if not after.inputs:
        merge_policy.start_purges(manifest)


def _sweep(writer: Writer, run: Run, start: int, size: int) -> tuple[Run, int]:
    """Remove the next signatures that no document has any more."""
    transaction = writer.transaction
    wanted = max(1, size // (_SWEEP_COST * liveness.PAGE))
    end = -(-run.stop // liveness.PAGE)
    pages = next(transaction.scan(LIVE, start // liveness.PAGE, end, 64 * wanted), None)
    if pages is None:
        return run._replace(swept=run.stop), 0
    pages = pages.take(np.arange(min(wanted, len(pages))))
    bits = liveness.bits_in(pages)
    suspects = np.setdiff1d(bits[bits % 2 == 1] // 2, bits[bits % 2 == 0] // 2, assume_unique=True)
    suspects = suspects[(suspects >= start) & (suspects < run.stop)]
    orphans = np.delete(suspects, writer.holders(suspects, limit=1)[0])
    for table in (SIGNATURES, FEATURES, SAMPLES):
        transaction.remove(table, orphans)
    liveness.mark(transaction, liveness.signature_bits(orphans), alive=False)
    swept = min(run.stop, (int(pages.keys[-1]) + 1) * liveness.PAGE)
    return run._replace(swept=swept), len(pages) * liveness.PAGE * _SWEEP_COST


def _drain(writer: Writer, run: Run, size: int) -> tuple[Run, int]:
    transaction = writer.transaction
    bitmap = None if run.swept is None else _live_bits(writer, run)
    readers = scan.read_runs(transaction, run.inputs, min(size, scan.SLICE))
    taken, written, last = np.zeros(len(readers), np.int64), 0, []
    for moved, counts in scan.merge(readers):
        taken += counts
        last = moved[-1].tolist()
        if bitmap is not None:
            moved = moved.compress(liveness.alive(bitmap, run.start, moved), axis=0)
        transaction.append(postings_table(run.table), Rows(moved))
        written += len(moved)
        if 4 * taken.sum() >= 3 * size:
            break
    if not last:
        raise transaction.damage("a run has fewer postings than the manifest says")
    inputs = []
    for (table, before), count in zip(run.inputs, taken.tolist(), strict=True):
        if count:
            transaction.drop_through(postings_table(table), *last)
        if count < before:
            inputs.append((table, before - count))
    run = run._replace(postings=run.postings + written, inputs=tuple(inputs))
    if not inputs:
        run, writer.cache.live = run._replace(swept=None), None
    return run, int(taken.sum())


def _live_bits(writer: Writer, run: Run) -> liveness.Bitmap:
    cached = writer.cache.live
    # An older bitmap is safe, since nothing comes back to life.
    if cached is None or cached[0] != run.table:
        cached = run.table, liveness.load(writer.transaction, run.start, run.stop)
    writer.cache.live = cached
    return cached[1]
