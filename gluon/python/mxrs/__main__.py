"""usage: python -m mxrs (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]

Runs a Python program as `python` would, with MXNet on mxrs. Python's own options go before `-m mxrs`.
"""

from __future__ import annotations

import importlib.machinery
import os
import pkgutil
import runpy
import sys
import types
from pathlib import Path

import mxrs


def run_as_main(source: str | bytes, file: str) -> None:
    """Runs it in a `__main__` that lasts to the end, so that pickles and `atexit` can find what it defines."""
    module = types.ModuleType("__main__")
    if isinstance(source, bytes):
        module.__file__, module.__loader__ = file, importlib.machinery.SourceFileLoader("__main__", file)
    sys.modules["__main__"] = module
    exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)  # noqa: S102


def set_first_path(path: str) -> None:
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = path


def run_script(script: Path) -> None:
    if script.suffix == ".pyc" or pkgutil.get_importer(str(script)) is not None:
        runpy.run_path(str(script), run_name="__main__")
        return
    try:
        source = script.read_bytes()
    except OSError as error:
        print(f"mxrs: cannot open {script}: {error.strerror}", file=sys.stderr)
        sys.exit(2)
    set_first_path(str(script.resolve().parent))
    run_as_main(source, os.path.abspath(script))


def main(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    if not arguments or (arguments[0].startswith("-") and (arguments[0] not in ("-m", "-c") or len(arguments) < 2)):
        print(__doc__, end="", file=sys.stderr)
        sys.exit(2)
    mxrs.install()
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        set_first_path("")
        run_as_main(arguments[1], "<string>")
    else:
        sys.argv = arguments
        run_script(Path(arguments[0]))


if __name__ == "__main__":
    main(sys.argv[1:])
