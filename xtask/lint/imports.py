"""Fails unless the imports within each crate run one way, among its files and among the members of each folder."""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

ROOT = Path(__file__).resolve().parents[2]
# The operators use each other, since each one's gradient is written in the others. Even there, no two files may
# use each other.
TANGLED = {"ops/src/lib.rs": ("op",)}
USE = re.compile(r"(pub(?:\([^)]*\))? )?\buse ([^;]+);")


def paths_in(tree: str) -> Iterator[str]:
    """`a::b` and `a::c`, from `a::{b,c}`."""
    start, brace, rest = tree.partition("{")
    if not brace:
        yield tree
        return
    depth, part = 0, ""
    for letter in rest[:-1] + ",":
        depth += (letter == "{") - (letter == "}")
        if letter == "," and depth == 0:
            yield from (start + path for path in paths_in(part) if part)
            part = ""
        else:
            part += letter


class Crate:
    def __init__(self, top: Path) -> None:
        self.code: dict[Module, str] = {}
        for file in top.parent.rglob("*.rs"):
            module = file.relative_to(top.parent).with_suffix("").parts
            if module[0] != "bin" and module[-1] not in ("tests", "testing"):
                text = re.sub(r"//.*", "", file.read_text()).split("#[cfg(test)]\nmod tests {")[0]
                self.code[module[:-1] if file == top or module[-1] == "mod" else module] = text
        # What each `use` brings into its module, and the paths that each module depends on. A re-export is none.
        self.names: dict[Module, Module] = {}
        self.needs: dict[Module, list[Module]] = defaultdict(list)
        for module, text in self.code.items():
            for public, tree in USE.findall(text):
                for path in paths_in(re.sub(r"\s", "", tree.replace(" as ", "@"))):
                    self.note_use(module, path, bool(public))
            for path in re.findall(r"(?<![\w:])(?:\w+::)+\w+", USE.sub("", text)):
                self.needs[module].append(self.absolute(module, path))

    def note_use(self, module: Module, path: str, is_public: bool) -> None:
        path, _, alias = path.partition("@")
        if target := self.absolute(module, path.removesuffix("::self")):
            self.names[(*module, alias or target[-1])] = target
            self.needs[module] += [] if is_public else [target]

    def absolute(self, module: Module, path: str) -> Module:
        """Empty for a path in another crate."""
        first, *rest = path.split("::")
        if first in ("self", "super") and rest:
            within = module if first == "self" else module[:-1]
            return self.absolute(within, "::".join(rest)) if rest[0] == "super" else (*within, *rest)
        if first == "crate":
            return tuple(rest)
        named = self.names.get((*module, first), (*module, first))
        return (*named, *rest) if named in self.code else ()

    def home(self, path: Module) -> Module | None:
        """The file that defines an item, through any re-exports. A module itself is no item."""
        depth = max(depth for depth in range(len(path) + 1) if path[:depth] in self.code)
        if depth == len(path):
            return None
        source = self.names.get(path[: depth + 1], path[: depth + 1])
        return path[:depth] if source == path[: depth + 1] else self.home(source + path[depth + 1 :])

    def graphs(self, tangled: Module | None) -> list[dict[Module, set[Module]]]:
        files: dict[Module, set[Module]] = defaultdict(set)
        members: dict[Module, set[Module]] = defaultdict(set)
        for user, paths in self.needs.items():
            for used in {home for home in map(self.home, paths) if home is not None} - {user}:
                if tangled and user[: len(tangled)] == used[: len(tangled)] == tangled:
                    continue
                files[user].add(used)
                for depth in [at + 1 for at, pair in enumerate(zip(user, used)) if pair[0] != pair[1]][:1]:
                    members[user[:depth]].add(used[:depth])
        return [files, members]

    def pairs(self, folder: Module) -> list[tuple[Module, Module]]:
        """The files within a folder that use each other."""
        files = self.graphs(None)[0]
        inside = [file for file in files if file[: len(folder)] == folder]
        return [(a, b) for a in inside for b in files[a] if a < b and a in files.get(b, ())]


def main() -> None:
    cycles = []
    for top in sorted([*ROOT.glob("*/src/lib.rs"), *ROOT.glob("*/*/src/lib.rs"), *ROOT.glob("*/src/**/main.rs")]):
        name = top.relative_to(ROOT).as_posix()
        crate, tangled = Crate(top), TANGLED.get(name)
        for pair in crate.pairs(tangled) if tangled else []:
            cycles.append(f"{name}: {' and '.join('::'.join(file) for file in pair)} use each other")
        for graph in crate.graphs(tangled):
            try:
                graphlib.TopologicalSorter(graph).prepare()
            except graphlib.CycleError as error:
                modules = ["::".join(module) or "the root" for module in reversed(error.args[1])]
                cycles.append(f"{name}: {' uses '.join(modules)}")
    sys.exit("\n".join(cycles) or None)


if __name__ == "__main__":
    main()
