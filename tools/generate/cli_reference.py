"""Write docs/cli.md from the command's own help: python -m tools.generate.cli_reference"""

import inspect
import re
import textwrap
from collections import Counter
from pathlib import Path

import click

from neardup_db.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"

INTRODUCTION = """\
# Command line

<!-- Written by `python -m tools.generate.cli_reference`. Edit that tool, or a verb's help. -->

`neardup-db VERB INDEX ...` and `python -m neardup_db VERB INDEX ...` are the same command. Every
verb takes `--help`, and `-q` or `--quiet`, which leaves out progress and the summary. Only `init`,
`add` and `dedupe` create an index.

{verbs}

## Output

Results go to standard output: a table on a terminal and JSON Lines otherwise, unless `--format`
says `table`, `jsonl`, `csv` or `tsv`. Progress, warnings and summaries go to standard error.

| Format | Holds |
|---|---|
| `jsonl` | Every id exactly, with its type. Use it to feed other programs. A match has `meta` only if its document has metadata. |
| `csv`, `tsv` | A header, then one line for each row, in UTF-8. Lists and metadata are JSON in one cell. Text that a spreadsheet would run as a formula gets a leading `'`. |
| `table` | Scores to three places. On a narrow terminal, a folder that all ids share is named once. |

Control characters, line breaks, bidirectional overrides and lone surrogates in users' text are
written as escapes, such as `\\x1b` (in JSON, `\\u001b`). A byte of a file name that is not UTF-8 is
a lone surrogate, as in Python: `\\udce9` for `0xe9`.

## Exit status

| Status | Meaning |
|---|---|
| 0 | Done |
| 1 | Failed, or `check` found damage |
| 2 | Wrong usage, which includes a setting that is invalid or differs from the index's own |
| 3 | A match under `--fail-on-match` |
| 130, 143 | Stopped by Ctrl-C or SIGTERM, as a shell reports it. What was committed stays. |
| 141 | The reader of the output went away, as in `neardup-db pairs seen.ndb \\| head`. Nothing is printed. |
"""  # noqa: E501

Record = tuple[str, str]


def render() -> str:
    root = click.Context(main, info_name="neardup-db")
    contexts = [
        click.Context(command, root, name)
        for name in main.list_commands(root)
        if (command := main.get_command(root, name))
    ]
    shared = _shared_sections(contexts)
    verbs = [
        (f"[`{ctx.info_name}`](#{ctx.info_name})", ctx.command.get_short_help_str(200))
        for ctx in contexts
    ]
    parts = [INTRODUCTION.format(verbs=_table("Verb", verbs)).rstrip()]
    for ctx in contexts:
        parts += _verb(ctx, shared)
    for section, records in shared.items():
        parts += [f"## {section}", _options(records)]
    return "\n\n".join(parts) + "\n"


def _sections(ctx: click.Context) -> dict[str, list[Record]]:
    sections: dict[str, list[Record]] = {}
    for option in ctx.command.params:
        if isinstance(option, click.Option) and option.name != "quiet" and not option.hidden:
            flags = (option.get_help_record(ctx) or ("", ""))[0]
            text = (option.help or "") + " Required." * option.required
            if option.show_default:
                text += f" Default: {option.default}."
            sections.setdefault(getattr(option, "section", ""), []).append((flags, text))
    return sections


def _shared_sections(contexts: list[click.Context]) -> dict[str, list[Record]]:
    """The groups of options that several verbs have, each at its fullest."""
    found = [item for ctx in contexts for item in _sections(ctx).items() if item[0]]
    uses = Counter(section for section, _ in found)
    return {
        section: max((records for name, records in found if name == section), key=len)
        for section, count in uses.items()
        if count > 1
    }


def _verb(ctx: click.Context, shared: dict[str, list[Record]]) -> list[str]:
    command = ctx.command
    usage = " ".join((ctx.command_path, *command.collect_usage_pieces(ctx)))
    parts = [f"## {ctx.info_name}", f"`{usage}`"]
    parts += map(_paragraph, inspect.cleandoc(command.help or "").split("\n\n"))
    own: list[Record] = []
    references = []
    for section, records in _sections(ctx).items():
        common = shared.get(section, [])
        own += [record for record in records if record not in common]
        if common:
            link = f"[{section}](#{re.sub(r'[^a-z -]', '', section.lower()).replace(' ', '-')})"
            lacking = [f"`{record[0].split()[0]}`" for record in common if record not in records]
            references.append(link + f", without {', '.join(lacking)}" * bool(lacking))
    if own:
        parts.append(_options(own))
    if references:
        parts.append(f"It also takes the options of: {'; '.join(references)}.")
    examples = textwrap.dedent("\n".join((command.epilog or "").splitlines()[2:]))
    return [*parts, f"```text\n{examples}\n```"]


def _paragraph(text: str) -> str:
    if text.startswith("\b"):
        return f"```text{text[1:]}\n```"
    return textwrap.fill(_marked(" ".join(text.split())), 100, break_on_hyphens=False)


def _marked(text: str) -> str:
    return re.sub(r"(?<![`\w])--[a-z][a-z-]*", r"`\g<0>`", text)


def _options(records: list[Record]) -> str:
    return _table("Option", [(f"`{flags}`", _marked(text)) for flags, text in records])


def _table(heading: str, rows: list[Record]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows]
    return "\n".join((f"| {heading} | Meaning |", "|---|---|", *(f"| {line} |" for line in lines)))


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
