#!/usr/bin/env python3
"""Converts with `mxrs convert`, checks with onnx.checker, and compares what ONNX Runtime computes.

At the size that it was converted with, a recorded case is compared with MXNet's answer. Each model then runs at three
times that batch size, and is compared with `mxrs run`. At the first size, mxrs also imports it again.
Needs numpy, onnx and onnxruntime.
"""

import argparse
import functools
import importlib
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

sys.path.insert(0, str(Path(__file__).parents[1] / "parity"))
ndfile, models = map(importlib.import_module, ("ndfile", "models"))
load_arrays = functools.lru_cache(maxsize=1)(ndfile.load)

MANUAL = (Path(__file__).parents[2] / "docs/onnx.md").read_text(encoding="utf-8")
Arrays = dict[str, np.ndarray]
# A graph that mentions one of these gives other answers in training.
TRAINING_WORDS = ("BatchNorm", "batch_norm", "ropout", "rrelu", '"p":')


class Refused(Exception):
    """Some node has no ONNX form."""


@dataclass
class Case:
    name: str
    files: list[Path]
    inputs: Arrays
    # MXNet's outputs. Without them, `mxrs run` is the reference.
    expected: list[np.ndarray] | None = None
    tolerance: float = 1e-4


def call(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    if done.returncode != 0:
        raise (Refused if "no ONNX form" in done.stderr else RuntimeError)(" ".join(done.stderr.split()))


def rms(array: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(array, dtype=np.float64)))) if array.size else 0.0


def with_ties_settled(expected: list[np.ndarray], actual: list[np.ndarray]) -> list[np.ndarray]:
    """A detector's outputs, in which rows whose scores differ only by rounding are in the expected order."""
    def image(outputs: list[np.ndarray], at: int) -> Arrays:
        return {f"out:{index}": output[at : at + 1] for index, output in enumerate(outputs)}

    orders = [models.tied_order(image(expected, at), image(actual, at)) for at in range(len(expected[0]))]
    return [np.stack([rows[order] for rows, order in zip(output, orders, strict=True)]) for output in actual]


def compare(expected: list[np.ndarray], actual: list[np.ndarray], case: Case, what: str) -> float:
    """The worst error, by the parity checker's measure: relative RMS, with a floor for outputs that are nearly zero."""
    if case.name.startswith(models.DETECTORS):
        actual = with_ties_settled(expected, actual)
    floor, worst = 0.01 * max(rms(want[np.isfinite(want)]) for want in expected) or 1e-3, 0.0
    for index, (want, got) in enumerate(zip(expected, actual, strict=True)):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            raise ValueError(f"{what}: output {index} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}")
        finite = np.isfinite(want)
        error = rms(got[finite].astype(np.float64) - want[finite]) / (rms(want[finite]) + floor)
        if not error <= case.tolerance or not np.array_equal(want[~finite], got[~finite], equal_nan=True):
            raise ValueError(f"{what}: output {index} has error {error:.1e}")
        worst = max(worst, error)
    return worst


def mxrs_outputs(mxrs: str, case: Case, inputs: Arrays, scratch: Path) -> list[np.ndarray]:
    given, result = scratch / "input.params", scratch / "out.npz"
    ndfile.save(given, inputs)
    call(mxrs, "run", *case.files, "--input", given, "--output", result, "--threads", "1")
    with np.load(result) as outputs:
        return [outputs[f"out:{index}"] for index in range(len(outputs))]


def enlarged(array: np.ndarray, dimensions: list[Any]) -> np.ndarray:
    """Three times as long on each symbolic axis.

    Each copy is shifted, so that items differ, but not along an axis that may list coordinates.
    """
    for axis in (axis for axis, length in enumerate(dimensions) if isinstance(length, str)):
        along = 1 if array.ndim > 2 else axis
        array = np.concatenate([np.roll(array, shift, along) for shift in range(3)], axis)
    return array


def check_versions(path: Path) -> None:
    """The manual names the oldest runtime that opens these versions, so it must change with them."""
    model = onnx.load(path, load_external_data=False)
    versions = f"IR version {model.ir_version}, opset {model.opset_import[0].version} "
    if versions not in MANUAL:
        raise ValueError(f"the file has {versions}but docs/onnx.md does not say so")


def check(case: Case, args: argparse.Namespace, scratch: Path) -> tuple[str, float]:
    path = scratch / "model.onnx"
    flags = [f"--shape={name}={array.shape}" for name, array in case.inputs.items()]
    flags += [f"--dtype={name}={array.dtype}" for name, array in case.inputs.items()]
    call(args.mxrs, "convert", *case.files, path, *flags, *(f"--symbolic={axis}" for axis in args.symbolic))
    onnx.checker.check_model(path, full_check=True)
    check_versions(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options)
    declared = {given.name: given.shape for given in session.get_inputs()}
    inputs, runner = {name: case.inputs[name] for name in declared}, args.runner or args.mxrs
    expected = case.expected or mxrs_outputs(runner, case, case.inputs, scratch)
    error = compare(expected, session.run(None, inputs), case, "at the given size")
    compare(expected, mxrs_outputs(runner, replace(case, files=[path]), inputs, scratch), case, "imported again")

    larger = {name: enlarged(array, declared[name]) for name, array in inputs.items()}
    if all(larger[name].shape == inputs[name].shape for name in inputs):
        return "agree with fixed shapes", error
    expected = mxrs_outputs(runner, case, larger, scratch)
    return "agree", max(error, compare(expected, session.run(None, larger), case, "at a larger size"))


def recorded(path: Path, only: str, scratch: Path) -> Iterator[Case]:
    for entry in map(json.loads, path.read_text().splitlines()):
        if only not in entry["name"]:
            continue

        def arrays(kind: str, entry: dict[str, Any] = entry) -> Arrays:
            prefix, stored = f"{entry['name']}/{kind}:", load_arrays(path.parent / entry["arrays"])
            return {key.removeprefix(prefix): array for key, array in stored.items() if key.startswith(prefix)}

        files, graph = [scratch / "case-symbol.json", scratch / "case.params"], json.dumps(entry["symbol"])
        files[0].write_text(graph)
        ndfile.save(files[1], arrays("arg") | arrays("aux"))
        for at, key in enumerate(("symbol", "params")):
            if isinstance(entry.get(key), str):
                files[at] = path.parent / entry[key]
        outputs = arrays("out")
        holds = not (entry["train"] and any(word in graph for word in TRAINING_WORDS))
        expected = [outputs[str(index)] for index in range(len(outputs))] if holds else None
        yield Case(f"{path.stem}/{entry['name']}", files, arrays("data"), expected, entry["tolerance"]["out"])


def exported(folder: Path, only: str) -> Iterator[Case]:
    for answers in sorted(path for path in folder.glob("*-answer.params") if only in path.name):
        name, outputs = answers.name.removesuffix("-answer.params"), ndfile.load(answers)
        expected = [outputs[f"out:{index}"] for index in range(len(outputs))]
        yield Case(name, [folder / name], ndfile.load(folder / f"{name}-input.params"), expected)


def cases(args: argparse.Namespace, scratch: Path) -> Iterator[Case]:
    for path in args.cases:
        yield from exported(path, args.only) if path.is_dir() else recorded(path, args.only, scratch)
    for name in args.zoo:
        call(args.runner or args.mxrs, "export", name, scratch / name, "--threads", "1")
        side = 299 if name == "inceptionv3" else 224
        image = np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32)
        yield Case(name, [scratch / name], {"data": image})
        (scratch / f"{name}-0000.params").unlink()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mxrs", help="the binary that converts")
    parser.add_argument("cases", nargs="*", type=Path, help="each a GROUP.jsonl, or a folder that models.py filled")
    parser.add_argument("--only", default="", help="takes the cases that have this in their name")
    parser.add_argument("--zoo", nargs="+", default=[], metavar="NAME", help="networks to check with random weights")
    parser.add_argument("--runner", help="another binary for `export` and `run`, such as an optimised one")
    parser.add_argument("--symbolic", action="append", default=[], metavar="NAME:AXIS=SYMBOL", help="as in convert")
    parser.add_argument("--allow-refusals", action="store_true", help="passes cases that have no ONNX form")
    parser.add_argument("--verbose", action="store_true", help="also names the cases that agree at both sizes")
    args, tally, worst = parser.parse_intermixed_args(), Counter({"agree": 0, "refused": 0, "wrong": 0}), (0.0, "")
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases(args, Path(scratch)):
            try:
                verdict, error = check(case, args, Path(scratch))
                detail, worst = f"error {error:.1e}", max(worst, (error, case.name))
            except Refused as refusal:
                verdict, detail = "refused", str(refusal)
            except Exception as fault:  # noqa: BLE001 (ONNX Runtime's errors have no other common base)
                verdict, detail = "wrong", " ".join(str(fault).split())
            tally[verdict] += 1
            if args.verbose or verdict != "agree":
                print(f"{case.name}: {verdict}: {detail[:400]}", flush=True)
    print("; ".join(f"{count} {verdict}" for verdict, count in tally.items()))
    print(f"The worst error among those that agree is {worst[0]:.1e}, in {worst[1]}.")
    failures = tally["wrong"] + (0 if args.allow_refusals else tally["refused"])
    return int(failures > 0 or tally["refused"] == tally.total())


if __name__ == "__main__":
    sys.exit(main())
