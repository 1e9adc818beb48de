"""Keeping aliases in step with documents. docs/aliases.md has the rules.

An alias is an id that was turned away, with the number of its original. The aliases of one number
are a family. When that document goes, nothing is written: its family waits, until one of them comes
back as it was, and takes the others to where it ends up.
"""

import numpy as np

from neardup_db.arrays import NONE, Ints, Mask, Scores
from neardup_db.engine.format import alias_rows
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import ALIASES, DIGEST, DOCUMENTS, ORIGINAL, SEEN
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.write.verdicts.own_copies import alias as reused_id
from neardup_db.signing import Signatures
from neardup_db.store.rows import Rows


def compare_versions(snapshot: Snapshot, old: Rows, new: Signatures) -> Scores:
    """The similarity of each stored document to the signature in its place."""
    rows = np.arange(len(old))
    stored = snapshot.signatures_of(old, whole=snapshot.signer.settings.exact)
    return snapshot.signer.score(stored, rows, new, rows)


def after_verdicts(writer: Writer, batch: Batch, originals: Ints, former: Ints | None) -> None:
    """Note what became of rows with distinct ids, once their documents are stored and deleted.

    `originals` has the number of each duplicate's original, and `former` that of a row's deleted
    version if the row still resembles it. Both are -1 for the other rows.
    """
    remembers = _remembers(writer)
    if not remembers and len(copies := (originals >= 0).nonzero()[0]):
        writer.touch(originals[copies], batch.documents.cells[copies, SEEN])
    if remembers or writer.manifest.aliases:
        _settle(writer, batch, originals, former)


def after_dedupe(writer: Writer, batch: Batch, originals: Ints, own: Ints = NONE) -> None:
    """`after_verdicts` for rows that replace nothing, and whose ids may be other rows' too.

    The rows at `own` are their originals, as an earlier run stored them. So that no copy goes
    uncounted, an alias whose id is taken gets another, which its content decides.
    """
    seen, dropped = batch.documents.cells[:, SEEN], originals >= 0
    sighted = dropped.copy()
    if _remembers(writer) or writer.manifest.aliases:
        dropped[own] = False
        is_original = _settle_reused(writer, batch, originals, dropped)
        if _remembers(writer):
            sighted &= ~dropped | is_original
    writer.touch(originals[sighted], seen[sighted])


def _remembers(writer: Writer) -> bool:
    return writer.signer.settings.aliases and writer.manifest.aliases is not None


def _settle(writer: Writer, batch: Batch, originals: Ints, former: Ints | None) -> None:
    """Move the families that follow a row, renew or drop the rows' own aliases, and add the new."""
    places, known = writer.aliases_named(batch.ids, batch.id_keys)
    digests = alias_rows.digests(writer.signer, batch.signatures)
    moves = _moves(writer, batch, originals, former, places, known)
    originals = _moved(originals, moves)

    wanted = (originals >= 0) & _remembers(writer)
    if len(places):
        stays = _moved(known.cells[:, ORIGINAL], moves) == originals[places]
        wanted[places] = (originals[places] >= 0) & ~stays
        again = batch.documents.cells[places, SEEN]
        known.cells[:, SEEN] = np.maximum(known.cells[:, SEEN], again)
        known.cells[:, DIGEST] = digests[places]
        writer.update(known.where(stays), ALIASES)
        writer.delete(known.keys[~stays], ALIASES)
    if moves:
        owners, families = writer.aliases_of(np.array(list(moves)))
        families.cells[:, ORIGINAL] = np.array(list(moves.values()))[owners]
        writer.delete(np.sort(families.keys), ALIASES)
        writer.append_aliases(families, {}, keep_ages=True)
    if len(rows := wanted.nonzero()[0]):
        new = alias_rows.of_documents(batch.documents.take(rows), originals[rows], digests[rows])
        writer.append_aliases(new, batch.labels)


def _moves(
    writer: Writer, batch: Batch, originals: Ints, former: Ints | None, places: Ints, known: Rows
) -> dict[int, int]:
    """For each family that follows one of the rows, its number and the one that it goes to."""

    def with_ends(rows: Ints, families: Ints) -> list[tuple[int, int]]:
        ends = originals[rows]
        at, stored = writer.documents_named([batch.ids[row] for row in rows.tolist()])
        ends[at] = stored.keys
        order = rows.argsort()
        order = order[ends[order] >= 0]
        return list(zip(families[order].tolist(), ends[order].tolist(), strict=True))

    moves: dict[int, int] = {}
    if former is not None and writer.manifest.aliases and len(rows := (former >= 0).nonzero()[0]):
        # A later row may have replaced the document that an earlier one ended as.
        for family, end in reversed(with_ends(rows, former[rows])):
            moves[family] = moves.get(end, end)
    if len(places):
        families = known.cells[:, ORIGINAL]
        digests = alias_rows.digests(writer.signer, batch.signatures)[places]
        heirs = (known.cells[:, DIGEST] == digests) & (families != originals[places])
        if heirs.any() and (heirs := heirs & ~are_stored(writer, families)).any():
            for family, end in with_ends(places[heirs], families[heirs]):
                moves.setdefault(family, moves.get(end, end))
    return moves


def _moved(numbers: Ints, moves: dict[int, int]) -> Ints:
    if not moves:
        return numbers
    return np.array([moves.get(number, number) for number in numbers.tolist()], np.int64)


def are_stored(snapshot: Snapshot, numbers: Ints) -> Mask:
    """Which of these numbers are documents'."""
    return np.isin(numbers, snapshot.transaction.find(DOCUMENTS, np.sort(numbers))[1].keys)


def _settle_reused(writer: Writer, batch: Batch, originals: Ints, dropped: Mask) -> Mask:
    """`_settle` under distinct ids. Gives which dropped rows have the id of their original."""
    places, known = writer.aliases_named(batch.ids, batch.id_keys)
    rows, is_original = dropped.nonzero()[0].tolist(), np.zeros(len(batch), bool)
    if not rows and not len(places):
        return is_original
    ids, numbers = batch.given_ids(), originals.tolist()
    digests = alias_rows.digests(writer.signer, batch.signatures)
    spares = list(map(reused_id, [ids[row] for row in rows], digests[rows].tolist()))
    spare_names = [codec.encode_id(spare) for spare in spares]
    asked = [*(batch.ids[row] for row in [*rows, *places.tolist()]), *spare_names]
    at, documents = writer.documents_named(asked)
    stored = dict(zip(map(asked.__getitem__, at.tolist()), documents.keys.tolist(), strict=True))
    spares_in_use = set(codec.split(writer.aliases_named(spare_names)[1])[0])

    # Each name with its row. The last row with an id gets it, and a survivor before any.
    chosen = {batch.ids[row]: row for row in places.tolist() if not dropped[row]}
    chosen = {name: row for name, row in chosen.items() if name in stored}
    for row, spare, spare_name in reversed(list(zip(rows, spares, spare_names, strict=True))):
        name = batch.ids[row]
        if numbers[row] in (stored.get(name), stored.get(spare_name)):
            is_original[row] = True
            continue
        is_taken = name in stored or numbers[chosen.get(name, row)] != numbers[row]
        if is_taken or spare_name in spares_in_use:
            ids[row], name = spare, spare_name
        if name not in stored:
            chosen.setdefault(name, row)
    if not chosen:
        return is_original

    takers = np.array([chosen.get(batch.ids[row], -1) for row in places.tolist()], np.int64)
    displaced = (takers == places) & (known.cells[:, DIGEST] != digests[places])
    displaced &= known.cells[:, ORIGINAL] != originals[places]
    known = known.take(displaced.nonzero()[0])
    order = np.array(sorted(chosen.values()))
    named = batch.take(order).with_ids([ids[row] for row in order.tolist()])
    _settle(writer, named, np.where(dropped, originals, -1)[order], None)
    _keep_under_spare_ids(writer, known)
    return is_original


def _keep_under_spare_ids(writer: Writer, displaced: Rows) -> None:
    """Store again the aliases whose ids have gone to other rows."""
    if len(displaced):
        spares = list(
            map(reused_id, codec.decode(displaced)[0], displaced.cells[:, DIGEST].tolist())
        )
        renamed = alias_rows.with_ids(displaced, spares)
        names, free = codec.split(renamed)[0], are_stored(writer, renamed.cells[:, ORIGINAL])
        free[writer.documents_named(names)[0]] = free[writer.aliases_named(names)[0]] = False
        writer.append_aliases(renamed.where(free), {}, keep_ages=True)
