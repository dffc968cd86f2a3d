"""Imports MXNet's front end so that it loads mxrs's library, and mends each of its modules as that is loaded."""

from __future__ import annotations

import importlib.machinery
from collections.abc import Sequence
from types import CodeType, ModuleType

from mxrs import front_end, mends, old_numpy, old_python


class MendingLoader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        if fullname not in mends.RESPELLINGS:
            return super().get_code(fullname)
        source = self.get_source(fullname) or ""
        for old, new in mends.RESPELLINGS[fullname]:
            source = source.replace(old, new)
        return compile(source, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        if self.name == "mxnet":
            old_numpy.restore()
        super().exec_module(module)
        if self.name in mends.BY_MODULE:
            mends.BY_MODULE[self.name](module)
        # By now MXNet has noted the functions themselves, by which NumPy dispatches to its arrays.
        if self.name == "mxnet":
            old_numpy.restore_arguments()


class Finder:
    """Stands first in `sys.meta_path`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        # The compiled modules of an installed MXNet are linked to its own library.
        if name.startswith(("mxnet._cy3", "mxnet._ffi._cy3")):
            raise ModuleNotFoundError(f"mxrs does not use {name}", name=name)
        if name not in mends.BY_MODULE and name not in mends.RESPELLINGS:
            return None
        if name == "mxnet":
            old_python.restore()
            path = [str(front_end.folder().parent)]
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is not None and spec.origin is not None:
            spec.loader = MendingLoader(name, spec.origin)
        return spec
