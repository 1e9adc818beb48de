"""The settings of an index. All but `CONFIGURABLE` are fixed at its creation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import MISSING, asdict, dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from neardup_db import arguments, parity
from neardup_db.errors import SettingsError
from neardup_db.layout import Layout, derive_layout, whole_number

UNITS = ("word", "char", "byte", "feature")
HTML_MODES = ("main", "visible", "links")
PRESETS: dict[str, dict[str, Any]] = {
    "altavista": {"threshold": 0.95, "layout": Layout(14, 6, 2), "width": 6, "html": "links"},
    "bing": {"threshold": 0.95, "layout": Layout(5, 6, 4)},
    "fineweb": {"threshold": 0.8, "layout": Layout(8, 14, 1)},
    "compact": {"threshold": 0.95, "sketch_bins": 128},
    "code": {"symbols": True, "width": 7},
    "noisy": {"threshold": 0.5, "unit": "char", "width": 5, "accents": False},
    "precise": {"sketch_bits": 1},
}
# The rules of docs/signatures.md, which never change: a new way to sign is a new setting.
SIGNATURE_VERSION = 1

HTML_RULES = (1, 2)
MAX_IGNORED_CHARACTERS = 4_000_000

# No signature depends on these, so they can change, and are not in the fingerprint.
CONFIGURABLE = ("threshold", "html_rules", "min_features", "aliases")
_UNSIGNED = (*CONFIGURABLE, "preset")
# The settings that mean nothing for a unit, each with the one value that it can have there.
_NEEDLESS: dict[str, dict[str, Any]] = {
    "byte": {"symbols": False, "accents": True},
    "feature": {"symbols": False, "accents": True, "ignore": ()},
}
_DEFAULTS: dict[str, Any] = {
    "threshold": 0.8,
    "unit": "word",
    "width": 5,
    "weighted": False,
    "preset": None,
    "sketch_bits": 2,
    "seed": 0,
    "exact": False,
    "containment": False,
    "containment_modulus": 4,
    "html": "main",
    "html_rules": HTML_RULES[-1],
}


@dataclass(frozen=True, slots=True)
class Settings:
    """Every setting with its resolved value. Make one with `create`.

    A setting that the first release lacked is a field whose default is what that release did. At
    that value it is neither stored nor in the fingerprint, so released indexes stay valid.
    """

    threshold: float
    unit: str
    width: int
    weighted: bool
    layout: Layout
    preset: str | None
    sketch_bins: int
    sketch_bits: int
    seed: int
    exact: bool
    containment: bool
    containment_modulus: int
    html: str
    symbols: bool = False
    accents: bool = True
    ignore: tuple[str, ...] = ()
    html_rules: int = 1
    min_features: int = 1
    aliases: bool = False

    def __post_init__(self) -> None:
        if self.sketch_bits == 1 and self.weighted:
            raise SettingsError(
                "The parity sketch (sketch_bits=1, preset 'precise') counts the features that "
                "differ, and cannot weigh them. With weighted=True, use sketch_bits=2"
            )
        self.require_scorable(self.threshold)

    @property
    def lowest_threshold(self) -> float:
        """The least at which the sketch can tell similar documents from unrelated ones."""
        is_parity = self.sketch_bits == 1 and not self.exact
        return parity.lowest_threshold(self.sketch_bins) if is_parity else 0

    def require_scorable(self, threshold: float) -> None:
        if threshold < self.lowest_threshold:
            raise parity.refusal(self.sketch_bins, threshold)

    @classmethod
    def create(cls, /, **given: Any) -> Settings:
        """Check the given settings, and take the rest from the preset, then the defaults."""
        given = _checked(given)
        values = _DEFAULTS | PRESETS.get(given.get("preset", ""), {}) | given
        if values["unit"] == "feature":
            if given.get("width", 1) != 1:
                raise SettingsError("width does not apply to unit='feature', which has no shingles")
            values["width"] = 1
        for name, unset in _NEEDLESS.get(values["unit"], {}).items():
            if given.get(name, unset) != unset:
                raise SettingsError(f"{name} does not apply to unit={values['unit']!r}")
            values[name] = unset
        if "layout" not in values:
            values["layout"] = derive_layout(values["threshold"], values["exact"])
        # The sketch's error grows as similarity falls.
        bins = 512 if values["threshold"] >= 0.8 else 1024
        values.setdefault("sketch_bins", 2 * bins if values["sketch_bits"] == 1 else bins)
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        """Plain values only, with nothing left to derive."""
        values = asdict(self)
        changed = (each.name for each in fields(self) if values[each.name] != each.default)
        return {name: values[name] for name in changed} | self._format()

    def keywords(self) -> dict[str, Any]:
        """The keyword arguments that give these settings again."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Settings:
        """The inverse of `to_dict`."""
        if missing := {each.name for each in fields(cls) if each.default is MISSING} - set(stored):
            raise SettingsError(f"The stored settings lack {', '.join(sorted(missing))}")
        # What is not stored has its field's default, whatever a preset or a new index has today.
        values = {each.name: stored.get(each.name, each.default) for each in fields(cls)}
        settings = cls.create(**values)
        known = settings._format()
        for name in sorted(stored.keys() - _CHECKS.keys()):
            if stored[name] != known.get(name):
                raise SettingsError(
                    f"The stored setting {name}={stored[name]!r} needs a newer neardup-db"
                )
        return settings

    def to_header(self) -> dict[str, Any]:
        """The settings as an index or an export stores them.

        The first release refuses what it does not know under "settings", and reads nothing else.
        """
        values = self.to_dict()
        later = [name for name in CONFIGURABLE if name in values and name != "threshold"]
        return {"configured": {name: values.pop(name) for name in later}, "settings": values}

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Settings:
        """The inverse of `to_header`."""
        return cls.from_dict({**header["settings"], **header.get("configured", {})})

    def configured(self, /, **given: Any) -> Settings:
        """These settings with the given changes. Only `CONFIGURABLE` ones may differ."""
        given = _checked(given)
        changed = replace(self, **{name: given[name] for name in CONFIGURABLE if name in given})
        changed.require(**given)
        return changed

    def require(self, /, **given: Any) -> None:
        """Refuse any given setting that differs from ours."""
        for name, value in _checked(given).items():
            if value != getattr(self, name):
                ours = f"{name}={shown(getattr(self, name))}, not {shown(value)}"
                raise SettingsError(
                    f"The index has {ours}. Leave {name} out, or change it with configure"
                    if name in CONFIGURABLE
                    else f"The index was created with {ours}. "
                    f"This setting is fixed at creation: leave {name} out, or make a new index"
                )

    def signing_values(self) -> dict[str, Any]:
        """The settings that a signature depends on."""
        values = {name: value for name, value in self.to_dict().items() if name not in _UNSIGNED}
        if not self.containment:
            del values["containment_modulus"]
        return values

    def difference(self, other: Settings) -> str | None:
        """The first setting by which the two sign differently, if there is one."""
        ours, theirs = self.signing_values(), other.signing_values()
        return next((name for name in self.keywords() if ours.get(name) != theirs.get(name)), None)

    def _format(self) -> dict[str, int]:
        return {
            "supershingle_bits": self.layout.supershingle_bits,
            "signature_version": SIGNATURE_VERSION,
        }


def shown(value: Any) -> str:
    """A setting's value for a message. The texts of `ignore` are too long to quote."""
    if not isinstance(value, tuple) or not value:
        return repr(value)
    texts = "1 text" if len(value) == 1 else f"{len(value):,} texts"
    return f"({texts} of {sum(map(len, value)):,} characters)"


def _checked(given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given:
        if name not in _CHECKS:
            raise SettingsError(
                f"Unknown setting {name!r}.{_suggestion(name, _CHECKS)} "
                f"The settings are {', '.join(_CHECKS)}"
            )
    return {name: _CHECKS[name](name, value) for name, value in given.items() if value is not None}


def _suggestion(word: str, choices: Collection[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), list(choices), 1)
    return f" Did you mean {close[0]!r}?" if close else ""


def _choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise SettingsError(
            f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}."
            + _suggestion(str(value), choices)
        )
    return str(value)


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise SettingsError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _layout(name: str, value: Any) -> Layout:
    if isinstance(value, Mapping) and value.keys() <= Layout.__dataclass_fields__.keys():
        return Layout(**value)
    if not isinstance(value, Layout):
        raise SettingsError(
            f"{name} must be a Layout(samples, supershingles, agree, groups), not {value!r}"
        )
    return value


def _ignore(name: str, value: Any) -> tuple[str, ...]:
    """The distinct texts in order. One text may stand alone, and a `Passage` gives its own."""
    texts, size = set(), 0
    for each in value if isinstance(value, Iterable) and not isinstance(value, str) else [value]:
        text = getattr(each, "text", each)
        if not isinstance(text, str):
            raise SettingsError(f"{name} must be a list of texts, and has {each!r:.80}")
        if text and text not in texts:
            texts.add(str(text))
            size += len(text)
        if size > MAX_IGNORED_CHARACTERS:
            raise SettingsError(f"{name} may hold at most {MAX_IGNORED_CHARACTERS:,} characters")
    try:
        return tuple(sorted(texts, key=str.encode))
    except UnicodeEncodeError as error:
        raise SettingsError(f"{name} has a text with a lone surrogate: {error}") from None


def _sketch_bins(name: str, value: Any) -> int:
    bins = whole_number(name, value, 64, 16384)
    if bins % 64:
        raise SettingsError(f"{name} must be a multiple of 64, not {value!r}")
    return bins


def _sketch_bits(name: str, value: Any) -> int:
    if isinstance(value, bool) or value not in (1, 2, 4, 8):
        raise SettingsError(f"{name} must be 1, 2, 4 or 8, not {value!r}")
    return int(value)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "threshold": lambda name, value: arguments.threshold(value),
    "unit": partial(_choice, choices=UNITS),
    "width": partial(whole_number, lowest=1, highest=256),
    "weighted": _flag,
    "layout": _layout,
    "preset": partial(_choice, choices=PRESETS),
    "sketch_bins": _sketch_bins,
    "sketch_bits": _sketch_bits,
    "seed": partial(whole_number, lowest=0, highest=2**64 - 1),
    "exact": _flag,
    "containment": _flag,
    "containment_modulus": partial(whole_number, lowest=1, highest=65536),
    "html": partial(_choice, choices=HTML_MODES),
    "symbols": _flag,
    "accents": _flag,
    "ignore": _ignore,
    "html_rules": partial(whole_number, lowest=HTML_RULES[0], highest=HTML_RULES[-1]),
    "min_features": partial(whole_number, lowest=1, highest=2**31 - 1),
    "aliases": _flag,
}
