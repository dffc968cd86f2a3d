"""What NumPy has removed since MXNet's last release. It comes back only where NumPy would raise an error."""

from __future__ import annotations

import functools
import inspect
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


def with_interpolation(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(array: Any, *arguments: Any, **named: Any) -> Any:
        # MXNet's own functions still have the old name.
        if "interpolation" in named and type(array).__module__.startswith("mxnet.numpy"):
            return type(array).__array_function__(array, function, (type(array),), (array, *arguments), named)
        if "interpolation" in named:
            named["method"] = named.pop("interpolation")
        return function(array, *arguments, **named)

    return call


def restore_arguments() -> None:
    """The keyword `interpolation` of quantiles, and a scalar for `nonzero`."""
    import numpy

    own, nonzero = vars(numpy), numpy.nonzero
    for name in ("quantile", "percentile", "nanquantile", "nanpercentile"):
        if "interpolation" not in inspect.signature(own[name]).parameters:
            own[name] = with_interpolation(own[name])

    @functools.wraps(nonzero)
    def of_scalars_too(a: Any) -> Any:
        return nonzero(numpy.atleast_1d(a) if isinstance(a, (numpy.ndarray, numpy.generic, int, float)) else a)

    if numpy.lib.NumpyVersion(numpy.__version__) >= "2.1.0":
        own["nonzero"] = of_scalars_too
