"""Every error and warning that the package raises."""

from typing import Any


class NearDupError(Exception):
    """The base of all our errors.

    After a bulk call fails, `committed` is how many items of its input were dealt with for good.
    After `add_many_if_new`, `verdicts` has the `Verdict` of each of those.
    """

    committed: int | None = None
    verdicts: list[Any] | None = None


class SettingsError(NearDupError, ValueError):
    """A setting or option is unknown, out of range, or conflicts with the stored one."""


class InputError(NearDupError, ValueError):
    """A document, id, metadata value or source file cannot be used."""

    # Which document of a batch is at fault.
    position: int | None = None


class LimitError(InputError):
    """An input is past one of the stated limits of size or nesting."""


class TooShortError(InputError):
    """A text has too few sampled shingles for containment to be judged."""


class UnknownIdError(NearDupError, KeyError):
    """No stored document has this id."""

    def __str__(self) -> str:
        # KeyError would show the repr of the message.
        return Exception.__str__(self)


class MissingExtraError(NearDupError, ImportError):
    """A feature needs an optional package that is not installed."""


class UsageError(NearDupError, RuntimeError):
    """A call came at the wrong time, such as on a closed index."""


class IndexNotFoundError(NearDupError, FileNotFoundError):
    """There is no index at the path."""


class FormatError(NearDupError):
    """The path holds something other than an index that this version can read."""


class CorruptionError(NearDupError):
    """Stored data is damaged."""


class LockTimeoutError(NearDupError, TimeoutError):
    """Another writer held the index for longer than `timeout`."""


class StorageError(NearDupError, OSError):
    """The operating system refused a read or a write."""


class DiskFullError(StorageError):
    """There is no room for the write."""


class ReadOnlyError(StorageError):
    """The index was opened read-only, or its folder cannot be written."""


class RecallWarning(UserWarning):
    """A query's threshold is below the one that the index's layout was derived for."""
