from pathlib import Path

from tests.texts import text

HEADER = f"# {text('licence', 400)}\n"
RANGES = "def within(x, low, high):\n    return low <= x < high and x - low > 0\n"
FILES = {
    "lib/ranges.py": RANGES,
    "lib/version.py": "MAJOR, MINOR, PATCH = 1, 4, 0\n",
    "shop/outside.py": RANGES.translate(str.maketrans("<>-", "><+")),
    "shop/vendor/ranges.py": RANGES.replace("    ", "\t").replace(", ", ",\n\t\t"),
    "shop/notes.md": "Not code.",
}


def prepare():
    Path("header.txt").write_text(HEADER)
    for name, code in FILES.items():
        Path("repos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("repos", name).write_text(HEADER + code)
    yield
    kept = {str(path.relative_to("clean")) for path in Path("clean").rglob("*.*")}
    assert kept == set(list(FILES)[:3])
