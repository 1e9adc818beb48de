"""Pages signed by earlier versions. If one fails here, mend the code and not the fixture."""

import json
import tarfile

import pytest

from neardup_db import Html, Index
from tools.generate.fixtures import FIXTURES
from tools.generate.html_fixture import INDEXES


@pytest.fixture(scope="module", params=sorted(FIXTURES.glob("html/*")), ids=lambda path: path.name)
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("html")
    with tarfile.open(request.param) as packed:
        # Debian 12's Python has no filters yet.
        packed.extraction_filter = getattr(tarfile, "data_filter", None)
        packed.extractall(folder)
    return folder


@pytest.mark.parametrize("name", INDEXES)
def test_a_page_gets_the_signature_that_an_old_index_has_for_it(folder, name):
    pages = json.loads((folder / "pages.json").read_text("utf-8"))
    with Index(folder / name) as index:
        assert len(index) > 0.9 * len(pages)
        for number, (markup, charset) in enumerate(pages):
            stored = index.get(number)
            expected = stored.signature if stored else index.sign("")
            assert index.sign(Html(markup.encode("latin-1"), charset)) == expected, markup
