"""The warning for sources that look like a train and a test split."""

import os
import re
from collections.abc import Sequence

from neardup_db.sources import Source

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_IS_TRAINING = {
    **dict.fromkeys(("train", "training", "trainset"), True),
    **dict.fromkeys(("test", "testing", "testset", "dev", "eval", "evaluation"), False),
    **dict.fromkeys(("val", "valid", "validation", "holdout", "heldout"), False),
}
# A folder of documents, such as a repository, has both words somewhere by chance.
_LEAST_SHARE = 0.5


def split_warning(sources: Sequence[Source]) -> str | None:
    labels = [source.label for source in sources if not source.side_file]
    shared = len(os.path.commonprefix(labels).rpartition("/")[0])  # noqa: RUF071
    splits = [(_is_training(label[shared:]), label) for label in labels]
    named = [each for each in splits if each[0] is not None]
    example = dict(reversed(named))
    if len(example) < 2 or len(named) < _LEAST_SHARE * len(labels):
        return None
    return (
        f"{example[True]} and {example[False]} look like a train and a test split. dedupe drops "
        "rows from whichever comes later, and within each. To clean only the training rows of "
        "what the test rows have, use decontaminate."
    )


def _is_training(path: str) -> bool | None:
    """What the last word that names a split says."""
    words = (word.lower() for word in reversed(_WORDS.findall(path)))
    return next((_IS_TRAINING[word] for word in words if word in _IS_TRAINING), None)
