"""A scope cleans up wherever an interrupt comes, and does so before the exception is handled."""

from contextlib import ExitStack
from itertools import count

import pytest

from neardup_db.scopes import Scope, scoped
from tools.stress.interrupts import at_each_point


class Taking(Scope):
    def __init__(self, taken):
        self.taken = taken

    def begin(self):
        self.taken.add("it")

    def release(self):
        self.taken.discard("it")


@scoped
def taking(taken):
    try:
        taken.add("it")
        yield
    finally:
        taken.discard("it")


@pytest.mark.parametrize("scope", [Taking, taking])
@pytest.mark.parametrize("fails", [False, True])
def test_nothing_stays_taken(scope, fails):
    def work():
        with scope(taken):
            assert taken
            if fails:
                raise ZeroDivisionError

    def stop(point):
        if next(points) == nth:
            raise KeyboardInterrupt

    for nth in count():  # noqa: B007
        taken, points = set(), count()
        try:
            at_each_point(work, stop)
        except KeyboardInterrupt:
            assert not taken
        except ZeroDivisionError:
            break
        else:
            break
    assert nth > 10 and not taken


@pytest.mark.parametrize("scope", [Taking, taking])
def test_it_can_be_entered_without_a_with_statement(scope):
    taken = set()
    by_hand = scope(taken)
    assert hasattr(by_hand, "__exit__")
    by_hand.__enter__()
    assert hasattr(by_hand, "__exit__") and taken
    by_hand.__exit__(None, None, None)
    with ExitStack() as stack:
        assert not taken
        stack.enter_context(scope(taken))
        assert taken
    assert not taken
