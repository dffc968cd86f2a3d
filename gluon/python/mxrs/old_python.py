"""What MXNet and the libraries on it take from `distutils`, which Python 3.12 removed."""

from __future__ import annotations

import importlib.util
import sys
from types import ModuleType


def strtobool(text: str) -> int:
    for value, words in enumerate((("n", "no", "f", "false", "off", "0"), ("y", "yes", "t", "true", "on", "1"))):
        if text.lower() in words:
            return value
    raise ValueError(f"{text!r} is neither true nor false")


def restore() -> None:
    if "distutils" in sys.modules or importlib.util.find_spec("distutils") is not None:
        return
    from packaging.version import Version

    package, version, util = (ModuleType(name) for name in ("distutils", "distutils.version", "distutils.util"))
    vars(package).update(__path__=[], version=version, util=util)
    vars(version).update(LooseVersion=Version, StrictVersion=Version)
    vars(util).update(strtobool=strtobool)
    sys.modules.update({module.__name__: module for module in (package, version, util)})
