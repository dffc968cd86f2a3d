"""What each module of MXNet's front end needs, once it has been loaded, for mxrs or for today's NumPy."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from mxrs import python_ops

BY_MODULE: dict[str, Callable[[Any], None]] = {}

# Methods that NumPy has removed cannot be put back, so their names are changed as these modules are compiled.
RESPELLINGS = {"mxnet.recordio": [(".tostring()", ".tobytes()")]}


def mends(name: str) -> Callable[[Callable[[Any], None]], None]:
    return lambda mend: BY_MODULE.update({name: mend})


def library() -> Path:
    folder = Path(__file__).with_name("mxnet")
    found = [path for ending in ("so", "dylib", "dll") for path in folder.glob(f"*.{ending}")]
    if not found:
        raise ImportError(f"mxrs's library is not in {folder}; install the package with pip")
    return found[0]


@mends("mxnet.libinfo")
def load_our_library(libinfo: Any) -> None:
    libinfo.find_lib_path = lambda prefix="libmxnet": [str(library())]


@mends("mxnet.base")
def add_exceptions(base: Any) -> None:
    for kind in (IndexError, ValueError):
        name = f"MXNet{kind.__name__}"
        base.error_types[name] = type(name, (base.MXNetError, kind), {"__module__": base.__name__})
        setattr(base, name, base.error_types[name])


@mends("mxnet")
def call_operators_for_packed_functions(mx: Any) -> None:
    operators = mx.ndarray.numpy._internal

    def zeros(shape: Any, dtype: Any, ctx: str) -> Any:
        return operators.zeros(shape=shape, dtype=dtype, ctx=ctx)

    def tensordot(a: Any, b: Any, axes: Any) -> Any:
        if not hasattr(axes, "__len__"):
            return operators.tensordot_int_axes(a, b, axes)
        if len(axes) != 2:
            raise ValueError("the axes of tensordot must be a number, or one list for each array")
        return operators.tensordot(a, b, *(tuple(side) if hasattr(side, "__len__") else (side,) for side in axes))

    vars(mx.ndarray.numpy._api_internal).update(zeros=zeros, tensordot=tensordot)


@mends("mxnet.ndarray.ndarray")
def convert_to_numpy_at_once(module: Any) -> None:
    """NumPy would otherwise read an array element by element, and NumPy 2 fails at that."""

    def to_numpy(array: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("an NDArray cannot become NumPy's array without a copy")
        return array.asnumpy() if dtype is None else array.asnumpy().astype(dtype, copy=False)

    module.NDArray.__array__ = to_numpy


@mends("mxnet.metric")
def sum_in_float64(metric: Any) -> None:
    """Under NumPy 1, a float plus a float32 was a float64. Under NumPy 2 a long sum would lose its digits."""
    import numpy

    def reset(self: Any, original: Any, *names: str) -> None:
        original(self)
        vars(self).update({name: numpy.float64(0) for name in names})

    whole, local = metric.EvalMetric.reset, metric.EvalMetric.reset_local
    metric.EvalMetric.reset = lambda self: reset(self, whole, "sum_metric", "global_sum_metric")
    metric.EvalMetric.reset_local = lambda self: reset(self, local, "sum_metric")


@mends("mxnet.kvstore.kvstore")
def update_in_each_worker(kvstore: Any) -> None:
    """There are no servers to send the optimizer to. Every worker applies it to the same sums."""
    kvstore.KVStore.set_optimizer = lambda self, optimizer: self._set_updater(kvstore.opt.get_updater(optimizer))


@mends("mxnet.contrib.quantization")
def give_thresholds_as_numbers(quantization: Any) -> None:
    """Today's NumPy does not take an array of one element for a number."""
    original = quantization._get_optimal_threshold

    def find(*arguments: Any, **named: Any) -> tuple[Any, Any, float, float]:
        low, high, threshold, divergence = original(*arguments, **named)
        return low, high, threshold.item(), divergence.item()

    quantization._get_optimal_threshold = find


@mends("mxnet.operator")
def run_python_ops_as_custom_ops(module: Any) -> None:
    def get_symbol(self: Any, *arguments: Any, **named: Any) -> Any:
        return module.symbol.Custom(*arguments, op_type=python_ops.register(module, self), **named)

    module.NumpyOp.get_symbol = module.NDArrayOp.get_symbol = get_symbol
