"""The arguments and options that verbs share.

@verb("name", "neardup-db name seen.ndb")
@index_argument      # path: str
@format_option       # format: str | None
@source_options      # reading: Reading
@settings_options    # settings: dict of those that were given, for Index(path, **settings)
def command(path, format, reading, settings): ...
"""

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import click

from neardup_db.arguments import Spelling
from neardup_db.cli.output.progress import QUIET
from neardup_db.cli.output.results import FORMATS
from neardup_db.errors import SettingsError
from neardup_db.layout import Layout
from neardup_db.settings import HTML_MODES, HTML_RULES, PRESETS, UNITS

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]

_WITH_OPPOSITE = {
    f"--{name}": f"--{name}/--no-{name}" for name in ("accents", "aliases", "symbols")
}
_DAY = 86400
# There is no "m": to read months as minutes would delete nearly everything.
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), _DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * _DAY),
    **dict.fromkeys(("y", "year", "years"), 365 * _DAY),
}


class Share(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """The type of an option that takes a similarity, above 0 and at most 1."""

    name = "number"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            share = float(value)
        except ValueError:
            share = math.nan
        if not 0 < share <= 1:
            self.fail(f"{value!r} is not a number above 0 and at most 1, such as 0.8.", param, ctx)
        return share


class LayoutType(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """The type of --layout."""

    name = "layout"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> Layout:
        try:
            samples, supershingles, agree, *groups = map(int, str(value).split(","))
            return Layout(samples, supershingles, agree, *groups)
        except SettingsError as error:
            self.fail(str(error), param, ctx)
        except (TypeError, ValueError):
            form = "SAMPLES,SUPERSHINGLES,AGREE[,GROUPS], such as 14,6,2"
            self.fail(f"{value!r} is not of the form {form}.", param, ctx)


class _Verb(click.Command):
    """A command whose help lists the options of each `bundle` under a heading of their own."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for section, records in sections.items():
            with formatter.section(section):
                formatter.write_dl(records)


def verb(name: str, *examples: str) -> Callable[[Function], click.Command]:
    """Make a verb, with --quiet, whose help ends with these command lines."""

    def note_quiet(ctx: click.Context, param: click.Parameter, value: bool) -> None:
        ctx.meta[QUIET] = value

    def make(function: Function) -> click.Command:
        heading = "Examples:" if len(examples) > 1 else "Example:"
        epilog = "\n  ".join((f"\b\n{heading}", *examples))
        command = click.command(name, cls=_Verb, epilog=epilog)(function)
        return click.option(
            "-q",
            "--quiet",
            is_flag=True,
            expose_value=False,
            callback=note_quiet,
            help="Show no progress and no summary.",
        )(command)

    return make


def bundle(
    argument: str, section: str, make: Callable[..., Any], options: dict[str, dict[str, Any]]
) -> Decorator:
    """Options that reach the verb as one argument, `make(**those that were given)`."""
    names = {flag: flag.removeprefix("--").replace("-", "_") for flag in options}

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(**values: Any) -> Any:
            taken = {name: values.pop(f"{argument}_{name}") for name in names.values()}
            given = {name: value for name, value in taken.items() if value not in (None, ())}
            return function(**values, **{argument: make(**given)})

        for flag, details in reversed(options.items()):
            name = f"{argument}_{names[flag]}"
            spelling = _WITH_OPPOSITE.get(flag, flag)
            click.option(spelling, name, cls=sectioned, default=None, **details)(call)
        return call

    sectioned = type("Option", (click.Option,), {"section": section})
    return decorate


def paths_argument(name: str, metavar: str) -> Decorator:
    """Any number of paths: at least one, unless `metavar` is in brackets."""
    kind = click.Path(readable=False)
    return click.argument(name, metavar=metavar, nargs=-1, required="[" not in metavar, type=kind)


def _label(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    if value == "":
        raise click.BadParameter("The label is empty.")
    return value


def age_in_seconds(ctx: click.Context, param: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*", value.lower())
    if not match or match[2] not in _SECONDS:
        raise click.BadParameter(
            f"{value!r} is not a number with a unit (s, min, h, d, w or y), such as 90d."
        )
    return float(match[1]) * _SECONDS[match[2]]


def _fields(
    ctx: click.Context, param: click.Parameter, tests: tuple[str, ...]
) -> dict[str, Spelling] | None:
    fields: dict[str, Spelling] = {}
    for test in tests:
        name, equals, value = test.partition("=")
        if not name or not equals:
            raise click.BadParameter(f"{test!r} is not of the form FIELD=VALUE, such as lang=en.")
        if fields.setdefault(name, Spelling(value)) != value:
            raise click.BadParameter(f"No document can have two values for {name}.")
    return fields or None


def _passages(
    ctx: click.Context, param: click.Parameter, paths: tuple[str, ...] | None
) -> tuple[str, ...]:
    if not paths:
        return ()
    from neardup_db.jobs.boilerplate import read_passages

    return tuple(text for path in paths for text in read_passages(path))


index_argument = click.argument("path", metavar="INDEX", type=click.Path(readable=False))
format_option = click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="The format of the results. Default: table on a terminal, else jsonl.",
)
threshold_option = click.option(
    "--threshold", type=Share(), help="The least similarity to report. Default: the index's own."
)
where_option = click.option(
    "--where",
    multiple=True,
    metavar="FIELD=VALUE",
    callback=_fields,
    help="Count only the stored documents whose metadata has this value. Repeatable.",
)
prefer_option = click.option(
    "--prefer",
    type=click.Choice(["newer", "ours", "theirs"]),
    default="newer",
    help="Of two documents with one id, keep the one seen last, that of INDEX, or the incoming "
    "one. Default: newer.",
)
timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Fail if another writer holds the index for longer than this. Default: wait.",
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="The threads that sign documents. Default: one for each core.",
)
batch_option = click.option(
    "--batch",
    metavar="LABEL",
    callback=_label,
    help="Label the documents, so that delete --batch can undo this.",
)

SETTINGS: dict[str, dict[str, Any]] = {
    "--threshold": {
        "type": Share(),
        "help": "The least similarity of a duplicate. Default: 0.8.",
    },
    "--unit": {
        "type": click.Choice(UNITS),
        "help": "What a shingle is made of; with feature, a document is a list. Default: word.",
    },
    "--width": {"type": int, "metavar": "N", "help": "The units in a shingle. Default: 5."},
    "--symbols": {"help": "Count operators, punctuation and emoji as tokens too. Default: no."},
    "--accents": {"help": "Tell accented or vowelled letters from plain ones. Default: yes."},
    "--ignore": {
        "multiple": True,
        "metavar": "FILE",
        "callback": _passages,
        "help": "Do not count the passages in this text file, or output of boilerplate. "
        "May be repeated.",
    },
    "--min-features": {
        "type": int,
        "metavar": "N",
        "help": "Neither judge nor store a document with fewer shingles than this. Default: 1.",
    },
    "--aliases": {"help": "Remember the ids that screen and dedupe turn away. Default: no."},
    "--weighted": {"is_flag": True, "help": "Count repeated shingles, or take features' weights."},
    "--exact": {"is_flag": True, "help": "Also keep feature hashes, and score exactly."},
    "--containment": {
        "is_flag": True,
        "help": "Also keep sampled shingles, for query --containing and --contained-in.",
    },
    "--containment-modulus": {
        "type": int,
        "metavar": "N",
        "help": "Sample one shingle in this many. Default: 4.",
    },
    "--html": {
        "type": click.Choice(HTML_MODES),
        "help": "What counts in a web page: its main text, all visible text, or text and links. "
        "Default: main.",
    },
    "--html-rules": {
        "type": int,
        "metavar": "N",
        "help": f"The version of the rules for --html main. Default: {HTML_RULES[-1]}.",
    },
    "--preset": {"type": click.Choice(list(PRESETS)), "help": "A named group of settings."},
    "--layout": {
        "type": LayoutType(),
        "help": "SAMPLES,SUPERSHINGLES,AGREE[,GROUPS], as in 14,6,2. Default: derived.",
    },
    "--sketch-bins": {
        "type": int,
        "metavar": "N",
        "help": "The bins of the scoring sketch. Default: 512, or 1024 below threshold 0.8; "
        "twice that with 1 bit.",
    },
    "--sketch-bits": {
        "type": int,
        "metavar": "N",
        "help": "Bits a bin: 2, 4 or 8, or 1 for the parity sketch. Default: 2.",
    },
    "--seed": {"type": int, "metavar": "N", "help": "The hash seed. Default: 0."},
}
settings_options = bundle("settings", "Settings, for an index that is created", dict, SETTINGS)
