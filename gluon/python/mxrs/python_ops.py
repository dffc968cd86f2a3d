"""`NumpyOp` and `NDArrayOp`, the forerunners of `CustomOp`, run as one."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

NUMBERS = itertools.count()


def call_on_copies(method: Callable[..., None], written: str, **arrays: list[Any]) -> None:
    copies = {name: [array.asnumpy() for array in group] for name, group in arrays.items()}
    method(**copies)
    for array, copy in zip(arrays[written], copies[written]):
        array[:] = copy


def register(module: Any, op: Any) -> str:
    """Makes a `CustomOp` of `op`, and returns its `op_type`. `module` is `mxnet.operator`."""

    def call(method: Callable[..., None], written: str, **arrays: list[Any]) -> None:
        if isinstance(op, module.NumpyOp):
            call_on_copies(method, written, **arrays)
        else:
            method(**arrays)

    def forward(is_train: bool, req: Any, aux: Any, **arrays: list[Any]) -> None:
        call(op.forward, "out_data", **arrays)

    def backward(req: Any, aux: Any, **arrays: list[Any]) -> None:
        call(op.backward, "in_grad", **arrays)

    def create_operator(*_: Any) -> Any:
        operator = module.CustomOp()
        vars(operator).update(forward=forward, backward=backward)
        return operator

    def describe() -> Any:
        properties = module.CustomOpProp(op.need_top_grad())
        asked = {name: getattr(op, name) for name in ("list_arguments", "list_outputs", "infer_shape")}
        vars(properties).update(asked, create_operator=create_operator)
        return properties

    op_type = f"{type(op).__name__}{next(NUMBERS)}"
    module.register(op_type)(describe)
    return op_type
