"""The server's writes. Those that wait together share one transaction with their receipts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from neardup_db.bulk import Bulk
from neardup_db.errors import InputError, LockTimeoutError, StorageError
from neardup_db.index import Index
from neardup_db.service import wire
from neardup_db.service.server.receipts import Receipt, Receipts


@dataclass(frozen=True)
class Write:
    """A request that is ready to be done. With a `key`, it is done at most once."""

    work: Callable[[], Any]
    key: str | None
    digest: bytes
    #: It may be too large for one transaction, so it commits as it goes.
    is_sweeping: bool = False


@dataclass(frozen=True)
class Done:
    """An answer, and the `result` that it was made of, unless it is `replayed`."""

    answer: bytes
    result: Any = None
    replayed: bool = False


class Writing:
    """What does the writes, on one thread."""

    def __init__(self, index: Index) -> None:
        self._index, self._receipts = index, Receipts(Bulk(index))

    def do(self, writes: list[Write]) -> list[Done | Exception]:
        """The outcome of each, in order. One that fails takes no other with it."""
        if len(writes) == 1 or not any(write.is_sweeping for write in writes):
            try:
                return list(self._commit(writes))
            except Exception as error:
                if len(writes) == 1 or isinstance(error, LockTimeoutError):
                    return [error] * len(writes)
        return [outcome for write in writes for outcome in self.do([write])]

    def _commit(self, writes: list[Write]) -> list[Done]:
        receipts = self._receipts
        if (write := writes[0]).is_sweeping:
            receipts.catch_up()
            if write.key is None or receipts.get(write.key) is None:
                result = write.work()
                writes = [Write(lambda: result, write.key, write.digest)]
        new: dict[str, Receipt] = {}
        with self._index.transaction():
            receipts.catch_up()
            outcomes = [self._once(write, new) for write in writes]
            if new:
                receipts.store(new)
        if new:
            receipts.remember(new)
        return outcomes

    def _once(self, write: Write, new: dict[str, Receipt]) -> Done:
        if write.key is not None and (known := new.get(write.key) or self._receipts.get(write.key)):
            if known.digest != write.digest:
                raise InputError(f"This {wire.KEY_HEADER} was used for another request.")
            if known.answer is None:
                raise StorageError("This write was done, but its answer was too large to keep.")
            return Done(known.answer, replayed=True)
        answer = wire.dumps(result := write.work())
        if write.key is not None:
            new[write.key] = Receipt(write.digest, answer)
        return Done(answer, result)
