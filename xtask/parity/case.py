"""A case before MXNet has answered it: a symbol, its inputs, and how to run it."""

import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np


@dataclass
class Case:
    name: str
    symbol: mx.sym.Symbol
    data: dict[str, np.ndarray]
    train: bool = False
    grad: bool = True
    # Inputs that have no gradient, such as indices.
    fixed: tuple[str, ...] = ()
    tolerance: float = 1e-4
    # A rounding error can flip a ReLU, so a deep graph's gradients need a wider one.
    grad_tolerance: float = 1e-4
    # False where MXNet's oneDNN kernels are known to be wrong.
    cross_check: bool = True
    # Inputs of a loss head, which inference must not ask for.
    labels: tuple[str, ...] = ()
    # Weights and states that are not to be drawn.
    stored: dict[str, np.ndarray] = field(default_factory=dict)
    # "symbol" and "params": files to hand over as they are.
    files: dict[str, Path] = field(default_factory=dict)


class Draw(random.Random):
    """Seeded choices of shapes, attributes and values."""

    def __init__(self, seed: int | str) -> None:
        super().__init__(seed)
        self.numpy = np.random.RandomState(self.getrandbits(32))

    def pick(self, *options: Any) -> Any:
        return self.choice(options)

    def flag(self) -> bool:
        return self.pick(False, True)

    def dims(self, rank: int, low: int = 2, high: int = 5) -> tuple[int, ...]:
        return tuple(self.randint(low, high) for _ in range(rank))

    def normal(self, *shape: int) -> np.ndarray:
        return self.numpy.standard_normal(shape).astype("float32")

    def between(self, low: float, high: float, *shape: int) -> np.ndarray:
        return self.numpy.uniform(low, high, shape).astype("float32")

    def indices(self, limit: int, *shape: int, low: int = 0) -> np.ndarray:
        return self.numpy.randint(low, limit, shape).astype("float32")

    def image(self, channels: int | None = None, low: int = 5, high: int = 11, rank: int = 2) -> np.ndarray:
        return self.normal(self.randint(1, 3), channels or self.randint(2, 9), *self.dims(rank, low, high))

    def weight(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """Values that keep activations near unit scale, however deep the graph."""
        if name.endswith(("gamma", "_var")):
            return self.between(0.5, 1.2, *shape)
        if len(shape) < 2:
            return self.between(-0.3, 0.3, *shape)
        return self.normal(*shape) * np.float32(np.sqrt(1.2 / np.prod(shape[1:])))


def op(
    name: str, /, *inputs: np.ndarray, train: bool = False, grad: bool = True, fixed: tuple[str, ...] = (),
    cross_check: bool = True, **attrs: Any,
) -> Case:
    """One operator applied to `inputs`; its remaining arguments become weights."""
    make = getattr(mx.sym, name, None) or getattr(mx.sym._internal, name, None)
    make = make or getattr(mx.sym.contrib, name.removeprefix("_contrib_"))
    data = {f"x{i}": value for i, value in enumerate(inputs)}
    symbol = make(*map(mx.sym.var, data), name="op", **attrs)
    return Case(name, symbol, data, train, grad, fixed, cross_check=cross_check)


def block(net: Any, *inputs: np.ndarray, name: str | None = None, **options: Any) -> Case:
    """A Gluon block, traced on `inputs`."""
    data = {f"x{i}": value for i, value in enumerate(inputs)}
    outputs = net(*map(mx.sym.var, data))
    symbol = mx.sym.Group(list(outputs)) if isinstance(outputs, (list, tuple)) else outputs
    return Case(name or type(net).__name__, symbol, data, **options)
