import shlex

import click
import pytest

from neardup_db.cli import main
from tests.cli.commands import run
from tools.generate.cli_reference import PAGE, render

CONTEXT = click.Context(main)


@pytest.mark.parametrize("name", main.list_commands(CONTEXT))
def test_each_verb_has_examples_that_parse(name):
    command = main.get_command(CONTEXT, name)
    lines = run(name, "--help").stdout.partition("Example")[2].replace("\\\n", "").splitlines()
    examples = [shlex.split(line) for line in lines if f"neardup-db {name} " in line]
    assert examples
    for words in examples:
        words = words[words.index(name) + 1 :]
        end = next((at for at, word in enumerate(words) if word in ("|", ">", ">>", "&&")), None)
        command.make_context(name, words[:end])


def test_the_overview_lists_every_verb():
    listed = {line.split()[0] for line in run("--help").stdout.splitlines() if line.strip()}
    assert listed >= set(main.list_commands(CONTEXT))


def test_a_misspelt_verb_gets_a_suggestion():
    assert "Did you mean 'pairs'?" in run("pair", "seen.ndb", status=2).stderr


def test_the_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == render(), "python -m tools.generate.cli_reference"
