"""Each way to derive postings, against the keys that docs/format.md specifies."""

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

from neardup_db import Layout
from neardup_db.engine.format import postings
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import NUMBER
from neardup_db.settings import Settings
from neardup_db.signing import Signer
from tests.texts import text


def specified_keys(layout, id, record):
    yield xxh3_64_intdigest(id) >> 24
    yield (2 << 40) + int(record["digest"]) % (1 << 40)
    for table, members in enumerate(layout.combinations):
        values = record["supershingles"][list(members)].tolist()
        if len(values) > 2:
            products = (v * (xxh3_64_intdigest(b"%d" % i) | 1) for i, v in enumerate(values))
            megashingle = sum(products) % (1 << 64) >> 32
        else:
            megashingle = values[0] if len(values) == 1 else values[0] << 16 | values[1]
        yield (3 << 40) + (table << 32) + megashingle


@pytest.mark.parametrize("count", [1, 2, 2500])
@pytest.mark.parametrize("layout", [Layout(3, 14, 1), Layout(4, 3, 2, 8), Layout(5, 6, 4)], ids=str)
def test_postings_follow_the_format(layout, count):
    signer = Signer(Settings.create(layout=layout))
    batch = Batch.sign(signer, [(n, text(n % 2000, 8)) for n in range(count)])
    numbers = batch.documents.cells[:, NUMBER] = (1 << 33) + 3 * np.arange(count)
    records = batch.signatures.records.view(signer.record.dtype)[:, 0]
    expected = sorted(
        [key, number]
        for id, record, number in zip(batch.ids, records, numbers.tolist(), strict=True)
        for key in specified_keys(layout, id, record)
    )
    rows = signer, batch.documents, batch.id_keys, numbers, batch.signatures
    assert postings.sorted_postings(*rows).tolist() == expected
    assert sorted(np.column_stack(postings.postings(*rows)).tolist()) == expected
