import pytest

from neardup_db import Html
from neardup_db.errors import LimitError

ATTRIBUTES = " ".join(f"a{n}='>'" for n in range(40_000))


@pytest.mark.parametrize("rules", [1, 2])
@pytest.mark.parametrize(
    "markup",
    [
        "<x><div></x>" * 40_000,
        "<form><div></form>" * 40_000,
        "<b><div></b>" * 40_000,
        "<li><section>" * 40_000,
        "<div>" * 9_000 + "<li></li>" * 40_000,
    ],
    ids=lambda markup: markup[:12],
)
def test_pages_that_any_parser_would_labor_on_are_refused(markup, rules):
    with pytest.raises(LimitError, match="elements"):
        Html(markup).text(html_rules=rules)


@pytest.mark.parametrize(
    ("markup", "cause"),
    [
        (f"<p {ATTRIBUTES}>", "attributes"),
        ("".join(f"<body a{n}>" for n in range(4_000)), "attributes"),
        ("".join(f"<p><b id={n}></p>" for n in range(3_000)), "copies"),
        ('<div class="has-sidebar">' * 4_000, "nested in one another"),
        ("<select><selectedcontent>" + "<option>a" * 9_000 + "</select>", "options"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_quadratic_under_rules_1_is_refused_there_and_read_by_rules_2(markup, cause):
    page = Html(f"{markup}story")
    with pytest.raises(LimitError, match=cause):
        page.text(html_rules=1)
    assert page.text() == "story"


@pytest.mark.parametrize("rules", [1, 2])
@pytest.mark.parametrize(
    "markup",
    [
        "<select>" + "<option selected>a" * 15_000 + "</select>x",
        "<p><span>x" * 6_000,
        "<b><p>x</b></p>" * 6_000,
        "<ul>" + "<li><div>x" * 6_000,
        f"<script>if (a<b {ATTRIBUTES.replace('>', '')}) go()</script>x",
    ],
    ids=lambda markup: markup[:12],
)
def test_long_and_sloppy_pages_are_read(markup, rules):
    assert Html(markup).text(html_rules=rules)[0] == "x"
