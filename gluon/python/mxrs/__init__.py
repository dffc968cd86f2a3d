"""Runs MXNet's Python programs on mxrs.

Importing this package changes nothing. `python -m mxrs PROGRAM`, or `install()` before `import mxnet`, does.
"""

from __future__ import annotations

import os
import sys

__all__ = ["install"]


def install() -> None:
    """Makes `import mxnet` give MXNet 1.9.1's front end on mxrs, here and in the processes that this one starts."""
    from mxrs import importing

    if any(isinstance(finder, importing.Finder) for finder in sys.meta_path):
        return
    if "mxnet" in sys.modules:
        raise RuntimeError("mxnet has already been imported; call mxrs.install() before that, in a new process")
    sys.meta_path.insert(0, importing.Finder())
    # A Python that starts reads mxrs.pth, which looks at this.
    os.environ["MXRS_PYTHON"] = "1"
