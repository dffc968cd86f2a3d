"""A stand-in for nose, which does not run on Python 3.12."""

import functools
import unittest
from collections.abc import Callable
from typing import Any

__all__ = ["assert_equal", "assert_raises", "make_decorator", "ok_", "raises"]
_case = unittest.TestCase()
assert_equal, assert_raises, make_decorator = _case.assertEqual, _case.assertRaises, functools.wraps


def ok_(condition: object, message: str | None = None) -> None:
    assert condition, message


def raises(*kinds: type[BaseException]) -> Callable[..., Any]:
    def decorate(test: Callable[..., Any]) -> Callable[..., None]:
        @functools.wraps(test)
        def checked(*arguments: Any, **named: Any) -> None:
            with assert_raises(kinds):
                test(*arguments, **named)

        return checked

    return decorate
