"""Prints `mxnet_arguments.txt`: the attributes of each of MXNet 1.9.1's operators, in its order of arguments."""

import ctypes

from mxnet.base import _LIB, check_call

count, names = ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
check_call(_LIB.MXListAllOpNames(ctypes.byref(count), ctypes.byref(names)))
for name in sorted(names[: count.value]):
    handle, size = ctypes.c_void_p(), ctypes.c_uint()
    texts = [ctypes.c_char_p() for _ in range(4)]
    keys, types, descriptions = (ctypes.POINTER(ctypes.c_char_p)() for _ in range(3))
    check_call(_LIB.NNGetOpHandle(name, ctypes.byref(handle)))
    answers = [*texts[:2], size, keys, types, descriptions, *texts[2:]]
    check_call(_LIB.MXSymbolGetAtomicSymbolInfo(handle, *map(ctypes.byref, answers)))
    arguments = zip(keys[: size.value], types[: size.value])
    attributes = [key.decode() for key, kind in arguments if not kind.startswith((b"NDArray", b"Symbol"))]
    if attributes and name == texts[0].value and b"backward" not in name:
        print(name.decode(), *attributes)
