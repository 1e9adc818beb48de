"""Generated texts, and an exact similarity that owes nothing to the package."""

import random


def words(seed, count=120):
    chance = random.Random(seed)
    return [f"w{chance.randrange(10**7)}" for _ in range(count)]


def text(seed, count=120):
    return " ".join(words(seed, count))


def edited(original, edits=1, seed=0):
    """`original` with some of its words replaced by new ones."""
    chance, changed = random.Random(seed), original.split()
    for place in chance.sample(range(len(changed)), edits):
        changed[place] = f"x{chance.randrange(10**9)}"
    return " ".join(changed)


def shingles(content, width=5):
    tokens = content.split()
    return {tuple(tokens[at : at + width]) for at in range(max(1, len(tokens) - width + 1))}


def exact_jaccard(one, other):
    one, other = shingles(one), shingles(other)
    return len(one & other) / len(one | other)
