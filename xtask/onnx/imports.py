#!/usr/bin/env python3
"""Runs ONNX models with `mxrs run`, beside ONNX Runtime. Needs numpy, onnx and onnxruntime.

usage: imports.py MXRS --standard [--need SHARE]     the standard's own node tests, as the onnx package generates them
       imports.py MXRS MODEL.onnx...                 whole models, on random input

A node test counts if its inputs and outputs are plain tensors of mxrs's types and ONNX Runtime passes it.
A refusal lowers the share. A wrong answer or a crash fails the run.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

TYPES = set(map(np.dtype, ["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"]))
Case = tuple[str, Path, dict[str, np.ndarray], list[np.ndarray]]


def agree(expected: list[np.ndarray], got: list[np.ndarray]) -> bool:
    def close(a: np.ndarray, b: np.ndarray) -> bool:
        if a.dtype.kind != "f":
            return np.array_equal(a, b)
        share = 1e-2 if a.dtype == np.float16 else 1e-3
        return np.allclose(b, a, share, share * np.abs(a[np.isfinite(a)]).max(initial=1e-4), equal_nan=True)

    return len(expected) == len(got) and all(
        a.shape == b.shape and a.dtype == b.dtype and close(a, b) for a, b in zip(expected, got)
    )


def standard(scratch: Path) -> Iterator[Case]:
    from onnx.backend.test.case.node import collect_testcases

    for case in collect_testcases(None):
        assert case.data_sets and case.model
        inputs, outputs = ([np.asarray(v) if np.isscalar(v) else v for v in side] for side in case.data_sets[0])
        if not all(isinstance(value, np.ndarray) and value.dtype in TYPES for value in inputs + outputs):
            continue
        feed, path = dict(zip((value.name for value in case.model.graph.input), inputs)), scratch / "model.onnx"
        onnx.save(case.model, path)
        try:
            is_passed = agree(outputs, onnxruntime.InferenceSession(path).run(None, feed))
        except Exception:  # noqa: BLE001 (the runtime's errors have no common class)
            is_passed = False
        if is_passed:
            yield case.name, path, feed, outputs


def whole(paths: list[Path]) -> Iterator[Case]:
    random = np.random.default_rng(0)
    for path in paths:
        session, feed = onnxruntime.InferenceSession(path), {}
        for value in session.get_inputs():
            shape = [n if isinstance(n, int) else 2 if axis == 0 else 24 for axis, n in enumerate(value.shape)]
            feed[value.name] = (
                random.standard_normal(shape, np.float32) if "float" in value.type else np.ones(shape, np.int64)
            )
            if value.name == "input_ids":
                feed[value.name] = random.integers(1000, size=shape)
        yield path.stem, path, feed, session.run(None, feed)


def outcome(mxrs: str, case: Case, scratch: Path) -> str:
    name, path, feed, expected = case
    np.savez(scratch / "in.npz", allow_pickle=False, **feed)
    (scratch / "out.npz").unlink(missing_ok=True)
    inputs = ["--input", str(scratch / "in.npz")] if feed else []
    command = ["timeout", "300", mxrs, "run", str(path), *inputs, "--output", str(scratch / "out.npz")]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    if done.returncode == 0:
        with np.load(scratch / "out.npz") as got:
            verdict = "right" if agree(expected, [got[f"out:{at}"] for at in range(len(got))]) else "WRONG"
    else:
        verdict = "refused" if done.returncode == 1 and "panicked" not in done.stderr else "WRONG"
    if verdict != "right":
        print(verdict, name, done.stderr.strip()[:160], flush=True)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("mxrs")
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--standard", action="store_true")
    parser.add_argument("--need", type=float, default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    with tempfile.TemporaryDirectory() as folder:
        cases = standard(Path(folder)) if args.standard else whole(args.models)
        counts = Counter(outcome(args.mxrs, case, Path(folder)) for case in cases)
    print(f"{counts['right']} of {counts.total()} right, {counts['refused']} refused, {counts['WRONG']} wrong")
    return int(counts["WRONG"] > 0 or counts["right"] < max(1, args.need * counts.total()))


if __name__ == "__main__":
    sys.exit(main())
