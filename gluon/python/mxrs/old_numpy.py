"""The names that NumPy has removed since MXNet's last release. They come back only where NumPy lacks them."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

CONSTANTS: dict[str, object] = {
    **{kind.__name__: kind for kind in (bool, int, float, complex, object, str)},
    **dict.fromkeys(("Inf", "Infinity", "infty", "PINF"), math.inf),
    **dict.fromkeys(("NaN", "NAN"), math.nan),
    "NINF": -math.inf,
    "PZERO": 0.0,
    "NZERO": -0.0,
    "long": int,
    "compat": SimpleNamespace(long=int, unicode=str, basestring=str),
    "asscalar": lambda array: array.item(),
}

RENAMED = {
    "alltrue": "all",
    "sometrue": "any",
    "product": "prod",
    "cumproduct": "cumprod",
    "round_": "round",
    "trapz": "trapezoid",
    "row_stack": "vstack",
    "float_": "float64",
    "string_": "bytes_",
    "unicode_": "str_",
}

# MXNet only passes these on, but looks them up when it is imported.
GONE = ("mirr", "npv", "pmt", "ppmt", "pv", "rate")


def gone(name: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        """NumPy no longer has this function."""
        raise NotImplementedError(f"NumPy no longer has {name}; the package numpy-financial does")

    refuse.__name__ = name
    return refuse


def restore() -> None:
    import numpy

    def in1d(elements: Any, among: Any, assume_unique: bool = False, invert: bool = False) -> Any:
        """`isin`, flattened."""
        return numpy.isin(elements, among, assume_unique, invert).ravel()

    def msort(array: Any) -> Any:
        """`sort` along the first axis."""
        return numpy.sort(array, axis=0)

    own = vars(numpy)
    old = {**CONSTANTS, **{name: gone(name) for name in GONE}, "in1d": in1d, "msort": msort}
    old.update({name: own[new] for name, new in RENAMED.items() if new in own})
    others = own.get("__getattr__")

    def attribute(name: str) -> Any:
        if name in old:
            return old[name]
        if others is None:
            raise AttributeError(f"module 'numpy' has no attribute {name!r}")
        return others(name)

    own["__getattr__"] = attribute
