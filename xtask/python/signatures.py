"""Prints the names and the arguments of every operator of an MXNet library, for gluon/capi/src/operators.

usage: signatures.py LIBMXNET > gluon/capi/src/operators/signatures.txt
"""

import ctypes
import sys
from ctypes import POINTER, byref, c_char_p, c_uint, c_void_p

HEADER = """\
# MXNet 1.9.1's operators, from which its front end generates functions. xtask/python/signatures.py records this.
# NAME ALIAS... : INPUT... : ATTRIBUTE... : the attribute that counts the inputs. `*` marks any number of inputs."""


def signature(library: ctypes.CDLL, alias: bytes) -> tuple[str, str]:
    """The operator's own name, and the rest of its line."""
    handle, count = c_void_p(), c_uint()
    name, about, counter, returns = c_char_p(), c_char_p(), c_char_p(), c_char_p()
    names, types, texts = POINTER(c_char_p)(), POINTER(c_char_p)(), POINTER(c_char_p)()
    library.NNGetOpHandle(alias, byref(handle))
    results = name, about, count, names, types, texts, counter, returns
    library.MXSymbolGetAtomicSymbolInfo(handle, *map(byref, results))
    inputs, attributes = [], []
    for index in range(count.value):
        argument, kind = names[index].decode(), types[index].decode()
        if kind.startswith(("NDArray", "Symbol")):
            inputs.append("*" * kind.endswith("[]") + argument)
        else:
            attributes.append(argument)
    fields = " ".join(inputs), " ".join(attributes), (counter.value or b"").decode()
    return (name.value or b"").decode(), " : ".join(fields)


def main() -> None:
    library, count, listed = ctypes.CDLL(sys.argv[1]), c_uint(), POINTER(c_char_p)()
    library.MXListAllOpNames(byref(count), byref(listed))
    operators: dict[tuple[str, str], list[str]] = {}
    for alias in sorted(listed[: count.value]):
        operators.setdefault(signature(library, alias), []).append(alias.decode())
    print(HEADER)
    for (name, arguments), aliases in sorted(operators.items()):
        if "backward" not in name.lower():
            print(" ".join(f"{name} {' '.join(it for it in aliases if it != name)} : {arguments}".split()))


if __name__ == "__main__":
    main()
