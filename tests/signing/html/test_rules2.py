import pickle

import pytest

from neardup_db import Html, Index
from neardup_db.errors import InputError, SettingsError
from tests.signing.html.test_rules1 import LINKS, TEMPLATES, article

STORY = "".join(f"<p>{article(seed)}</p>" for seed in range(3))
WORDS = " ".join(map(article, range(3))).split()
NOTICE = "<div><p>We measure our audience, and by reading on you accept that we do so.</p></div>"
OTHERS = [article(f"other {n}", 30) for n in range(30)]


@pytest.mark.parametrize("name", [name for name in TEMPLATES if name not in ("roles", "table")])
def test_the_templates_of_rules_1_leave_the_article_alone(name):
    assert Html("<title>The site</title>" + TEMPLATES[name] % STORY).text().split() == WORDS


@pytest.mark.parametrize("beside", ["", NOTICE, NOTICE * 6])
@pytest.mark.parametrize(
    "template",
    [
        '<div class="page page-banner">%s</div>',
        '<div class="entry share">%s</div>',
        '<div class="content-wrapper right-sidebar">%s</div>',
        '<div class="post comments-open"><h1>Title</h1>%s</div>',
        "<main>Loading</main><main>%s</main>",
        "<main><aside>%s</aside></main>",
        "<header><a href=/>Home</a><div>%s</div>",
        "<nav><a href=/>Home</a><div>%s</div>",
        "<footer>%s</footer><article>For subscribers</article>",
        "<div hidden>%s</div>",
        "<noscript>%s</noscript>",
        "<a href=/><div>%s</div>",
        '<script src="a.js"/><div>%s</div><script>run()</script>',
        "<title/><style /><div>%s</div>",
    ],
)
def test_the_article_is_never_lost(template, beside):
    assert set(Html(beside + template % STORY).text().split()) >= set(WORDS)


@pytest.mark.parametrize("wrapper", ["main", "article", "div"])
@pytest.mark.parametrize(
    ("block", "item", "count"),
    [
        ('<section id="comments">%s</section>', "<div><p>%s</p></div>", 30),
        ("<ol>%s</ol>", '<li class="comment"><article><p>%s</p></article></li>', 30),
        ('<div class="news-ticker">%s</div>', "<p>%s</p>", 12),
        ('<div class="relatedStories">%s</div>', "<h3><a href=a>More</a></h3><p>%s</p>", 12),
        ("<ul>%s</ul>", "<li><a href=a>%s</a></li>", 8),
    ],
)
def test_comments_tickers_and_related_stories_are_dropped(wrapper, block, item, count):
    clutter = block % "".join(item % text for text in OTHERS[:count])
    page = f"<nav>{LINKS}</nav><{wrapper}>{STORY}{clutter}</{wrapper}>"
    assert Html(page).text().split() == WORDS


def test_a_thread_keeps_its_comments_and_an_index_its_links():
    posts = "".join(f'<div class="comment"><p>{text}</p></div>' for text in OTHERS)
    assert Html(f"{NOTICE}<h1>Topic</h1>{posts}").text().endswith("\n".join(OTHERS))
    assert Html(f"<h1>Index</h1><ul>{LINKS}</ul>").text().endswith("Section number 79")


@pytest.mark.parametrize(
    "markup",
    [
        "",
        b"",
        "<frameset><frame src=a></frameset>",
        "<title>App</title><body><noscript>Please enable JavaScript.</noscript><div id=root></div>",
        f"<nav>{LINKS}</nav><div id=root></div><footer>© {article(1)}</footer>",
    ],
)
def test_a_shell_is_empty_and_so_matches_nothing(markup):
    assert Html(markup).text() == ""


@pytest.mark.parametrize("mode", ["main", "visible", "links"])
def test_only_a_script_without_an_end_tag_closes_itself(mode):
    assert Html(b'<SCRIPT src="a"/><p>one</p><script/>code()</script>').text(mode) == "one"


@pytest.mark.parametrize(
    ("text", "codec", "head", "charset"),
    [
        ("Привет", "cp1251", '<?xml encoding="utf-8"?><meta charset="windows-1251">', None),
        ("Привет", "utf-8", '<meta name=description content="set charset=koi8-r">', None),
        ("Привет", "koi8-r", f"<!--{'x' * 9000}--><meta charset=koi8-r>", None),
        ("Привет", "koi8-r", "<meta charset=windows-1251>", '"KOI8-R"'),
        ("Привет", "utf-16", "<meta charset=windows-1251>", "koi8-r"),
        ("Привет", "mac-cyrillic", "<meta charset=x-mac-ukrainian>", None),
        ("Привет", "cp1251", "<meta charset=x-cp1251>", "no-such-charset"),
        ("등대", "euc-kr", "", "ks_c_5601-1989"),
        ("①髙橋", "cp932", '<meta http-equiv=Content-Type content="a; charset=Shift_JIS">', None),
        ("Смотритель записал каждое судно", "cp1251", "", None),
        ("œuvre", "cp1252", "<meta charset=iso-8859-1>", ""),
        ("café", "utf-8", "<meta charset=utf-16>", None),
    ],
)
def test_charsets_are_read_as_by_a_browser(text, codec, head, charset):
    assert Html(f"{head}<p>{text}</p>".encode(codec), charset).text() == text


PAGE = "<nav><p>menu <b>bold</b></p></nav><main><p>story</p><p class=ad2>offer</p></main>"


@pytest.mark.parametrize("rules", [1, 2])
def test_selectors_overrule_the_rules(rules):
    def text(mode="main", **selectors):
        return Html(PAGE, **selectors).text(mode, rules).split()

    assert text() == ["story", "offer"]
    assert text(drop=".ad2") == ["story"]
    assert text(select="nav, nav p") == ["menu", "bold"]
    assert text(select="p", drop="b, .ad2") == ["menu", "story"]
    assert text("visible", drop=".ad2") == ["menu", "bold", "story"]
    assert text("links", select="main") == ["story", "offer"]
    assert text(select="#missing") == text(select="head") == text()


@pytest.mark.parametrize("name", ["select", "drop"])
@pytest.mark.parametrize("selector", ["", "p[", "p >", ["p"]])
def test_a_bad_selector_is_refused_at_once(name, selector):
    with pytest.raises(InputError, match=f"{name}.*CSS selector"):
        Html("<p>x", **{name: selector})


def test_a_page_with_selectors_is_a_value():
    page = Html(PAGE, select="main", drop=".ad2")
    assert pickle.loads(pickle.dumps(page)) == page != Html(PAGE)
    with pytest.raises(SettingsError, match="html_rules"):
        page.text(html_rules=3)


@pytest.mark.parametrize(("settings", "found"), [({}, ["a"]), ({"html_rules": 1}, [])])
def test_the_index_chooses_the_rules(tmp_path, settings, found):
    with Index(tmp_path / "index", **settings) as index:
        index.add("a", Html(f"{STORY}<div id=comments>{' '.join(OTHERS)}</div>"))
        assert [match.id for match in index.query(" ".join(WORDS))] == found


@pytest.mark.parametrize("title", ["", "<h1>Contents</h1>"])
@pytest.mark.parametrize("marks", ['id="modal-legal"', 'role="dialog"'])
def test_terms_in_a_dialog_never_outweigh_a_short_page(marks, title):
    terms = "".join(f"<p>Under these terms, {text}</p>" for text in OTHERS)
    page = f"<main><h1>Boots</h1><p>Wool, in grey.</p></main><div {marks}>{title}{terms}</div>"
    assert Html(page).text() == "Boots\nWool, in grey."


def test_a_list_between_the_title_and_a_long_text_stays():
    facts = [f"Measure number {number}: {number * 7} mm" for number in range(16)]
    items = "".join(f"<li>{fact}</li>" for fact in facts)
    text = Html(f"<h1>Guitar</h1><ul>{items}</ul><div>{STORY * 3}</div>").text()
    assert text.splitlines()[:17] == ["Guitar", *facts]
