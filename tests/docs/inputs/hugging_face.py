from datasets import ClassLabel, Dataset, DatasetDict, load_from_disk

from tests.texts import edited, text


def split(name, texts):
    ids, places = [f"{name}-{n}" for n in range(len(texts))], list(range(len(texts)))
    columns = {"id": ids, "review": texts, "quality": places, "label": [n % 2 for n in places]}
    return Dataset.from_dict(columns).cast_column("label", ClassLabel(names=["bad", "good"]))


def prepare():
    train = [text(n, 200) for n in range(100)] + [edited(text(n, 200)) for n in range(20)]
    test = [edited(text(n, 200)) for n in range(95, 120)]
    DatasetDict(train=split("train", train), test=split("test", test)).save_to_disk("reviews")
    yield
    assert list(load_from_disk("clean")["quality"]) == list(range(20, 120))
