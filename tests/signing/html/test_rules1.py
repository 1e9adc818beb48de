import dataclasses
import pickle
import random
import re

import pytest

from neardup_db.errors import InputError, LimitError, SettingsError
from neardup_db.signing.html import Html, check_depth
from neardup_db.signing.html.limits import MAX_DEPTH
from neardup_db.signing.html.rules1 import RULES_VERSION


def extract(page, mode):
    return page.text(mode, html_rules=1)


def words(markup, mode="main", charset=None):
    return extract(Html(markup, charset), mode).split()


def article(seed, size=60):
    rng = random.Random(seed)
    return " ".join(f"w{rng.randrange(10**6)}" for _ in range(size))


LINKS = "".join(f'<li><a href="/{n}">Section number {n}</a></li>' for n in range(80))
LEGAL = article("legal", 200)
TEMPLATES = {
    "landmarks": f"<header>Site</header><nav>{LINKS}</nav><main>%s</main><footer>{LEGAL}</footer>",
    "roles": f'<div role="navigation">{LINKS}</div><div role="main">%s</div><div>{LEGAL}</div>',
    "article": f"<div>Welcome back</div><article>%s</article><aside>{LEGAL}</aside>",
    "names": f'<div id="topNav">Home</div><div>%s</div><div class="x site-footer">{LEGAL}</div>',
    "bare links": f"<div><ul>{LINKS}</ul></div><div>%s</div>",
    "table": "<table><tr><td><a href=a>One</a> <a href=b>Two</a> <a href=c>Six</a><td>%s</table>",
    "misleading wrapper": '<div class="has-sidebar"><div class="sidebar">Tags</div>%s</div>',
    "form": "<form><select><option>English</select><div hidden>Sign in</div>%s</form>",
    "empty main": "<main></main><div>%s</div>",
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_main_is_the_article_alone_in_any_template(name):
    page = "<title>The site</title>" + TEMPLATES[name] % f"<p>{article(1)}</p>"
    assert words(page) == article(1).split()
    assert set(words(page, "visible")) > set(words(page))


PAGE = """<!DOCTYPE html><html><head><title>Tides</title><style>p {color: red}</style></head>
<body><nav><a href="/Home">Home</a></nav><!-- a note -->
<main><div class="header"><h1>Spring&nbsp;tides</h1></div><P>The <b>m</b>oon &amp; sun<BR>pull.</P>
<script>let x = "<p>code</p>";</script><img src="moon.png" alt="moon">
<table><tr><td>high</td><td>low</td></tr></table><template>later</template></main>
<footer>Imprint</footer></body></html>"""


def test_the_rules_are_pinned_to_their_version():
    body = "Spring\xa0tides\nThe moon & sun\npull.\n"
    assert RULES_VERSION == 1
    assert extract(Html(PAGE), "main") == f"{body}high\nlow"
    assert extract(Html(PAGE), "visible") == f"Tides\nHome\n{body}high\nlow\nImprint"
    assert extract(Html(PAGE), "links") == (
        f"Tides\nurl6736ff856ddce61d Home\n{body}urlb3ed254145116b69\nhigh\nlow\nImprint"
    )


def test_a_url_is_one_word_whatever_its_case():
    a, b, c = (words(f'<a href="{url}"></a>', "links") for url in ("/a?b=1", "/A?B=1", "/a?b=2"))
    assert a == b != c
    assert re.fullmatch("[a-z0-9]+", " ".join(a))


def test_an_index_page_keeps_its_links_and_a_page_of_navigation_is_empty():
    assert words(f"<h1>Index</h1><ul>{LINKS}</ul>")[-3:] == ["Section", "number", "79"]
    assert words(f"<nav>{LINKS}</nav><footer>{LEGAL}</footer>") == []


@pytest.mark.parametrize("mode", ["main", "visible", "links"])
@pytest.mark.parametrize("markup", ["", b"", "<", "<frameset><frame src=a></frameset>", "\ud800"])
def test_pages_without_words(markup, mode):
    assert not re.search(r"\w", extract(Html(markup), mode))


@pytest.mark.parametrize(
    ("text", "codec", "declared", "charset"),
    [
        ("Привет", "cp1251", "<meta charset='windows-1251'>", None),
        ("Привет", "koi8-r", "<meta charset=windows-1251>", "KOI8-R"),
        ("Привет", "cp1251", "<!-- <meta charset=koi8-r> --><meta charset=cp1251>", None),
        ("Привет", "cp1251", "<meta charset=windows-1251>", "utf-8"),
        ("Привет", "utf-8", "<meta charset=windows-1251>", "utf-8"),
        ("Привет", "utf-16", "<meta charset=windows-1251>", "koi8-r"),
        ("Привет", "utf-8-sig", "<meta charset=windows-1251>", None),
        ("①髙橋", "cp932", '<meta http-equiv=Content-Type content="a; charset=Shift_JIS">', None),
        ("镕基", "gbk", '<?xml version="1.0" encoding="gb2312"?>', None),
        ("œuvre", "cp1252", "<meta charset=iso-8859-1>", None),
        ("café", "cp1252", "", None),
        ("café", "utf-8", "<meta charset=utf-16>", "no-such-charset"),
        ("café", "utf-8", "<meta charset=rot13>", None),
    ],
)
def test_charsets(text, codec, declared, charset):
    assert words(f"{declared}<p>{text}</p>".encode(codec), "visible", charset) == [text]


@pytest.mark.parametrize("opening", ["<div>", "<ul><li>", "<b>", "<div/>", "<span><div></span>"])
def test_deep_nesting_is_refused(opening):
    page = Html(opening * 1_000_000)
    with pytest.raises(LimitError, match="10,000 elements deep"):
        extract(page, "main")
    with pytest.raises(LimitError):
        check_depth(Html(page.markup.encode()))


@pytest.mark.parametrize(
    "markup",
    [
        "<div>" * MAX_DEPTH + "x",
        "<p>x " * 30_000,
        "<table>" + "<tr><td>x<td><font>y</font>" * 15_000,
        "<svg>" + "<path/>" * 30_000 + "</svg>x",
        "<script>" + "'<div>'" * 30_000 + "</script>x",
    ],
    ids=["at the limit", "paragraphs", "table", "drawing", "script"],
)
def test_long_pages_are_not_taken_for_deep_ones(markup):
    assert words(markup)[0] == "x"


def test_html_is_a_value():
    page = Html(b"<p>x", "utf-8")
    assert pickle.loads(pickle.dumps(page)) == page
    with pytest.raises(dataclasses.FrozenInstanceError):
        page.markup = ""
    with pytest.raises(InputError, match="NoneType"):
        Html(None)
    with pytest.raises(SettingsError, match="'all'"):
        extract(page, "all")
