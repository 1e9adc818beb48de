import pytest

from tests.docs.runner import run_page

GOOD = """
```text title="in/a.txt"
one two
```
```python
word = open("in/a.txt").read().split()[1]
```
```pycon
>>> word * 9
'twotwo...'
```
<!-- not run -->
```python
1 / 0
```
<!-- exit 3 -->
```console
$ cat \\
    in/a.txt
one ...
$ exit 3
```
"""


def run(text, folder):
    (folder / "page.md").write_text(text)
    return run_page(folder / "page.md", folder)


def test_blocks_share_a_folder_and_a_namespace(tmp_path):
    assert run(GOOD, tmp_path) == 3


@pytest.mark.parametrize(
    "old, new",
    [
        ("'twotwo...'", "'oneone...'"),
        ("one ...", "two ..."),
        ("one ...\n", ""),
        ("<!-- exit 3 -->\n", ""),
        (">>> ", ""),
        ("```pycon", "  ```pycon"),
    ],
)
def test_a_wrong_page_fails(tmp_path, old, new):
    with pytest.raises(AssertionError):
        run(GOOD.replace(old, new), tmp_path)
