"""Where the peers and their models are, and how one contestant is run."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import sequences

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("MXRS_PEERS", Path.home() / ".cache/mxrs-peers"))
ENVIRONMENT = {"mxnet": "mxnet", "torch": "torch", "onnxruntime": "runtimes", "openvino": "runtimes", "ncnn": "runtimes"}
CONTESTANTS = {
    ("infer", "f32"): list(ENVIRONMENT),
    ("train", "f32"): ["mxnet", "torch"],
    ("infer", "bf16"): ["torch", "openvino"],
    ("train", "bf16"): ["torch"],
    ("infer", "int8"): ["onnxruntime", "openvino"],
}


@dataclass(frozen=True)
class Work:
    """One row of the race, written MODE:MODEL:BATCH:SIDE[:PRECISION]. A sequence's side is its length."""

    mode: str
    model: str
    batch: int
    side: int
    precision: str = "f32"

    @staticmethod
    def parse(text: str) -> "Work":
        parts = text.split(":")
        parts += ["f32"] * (len(parts) == 4)
        if len(parts) != 5 or (parts[0], parts[4]) not in CONTESTANTS or not all(part.isdigit() for part in parts[2:4]):
            sys.exit(f"{text!r} is not MODE:MODEL:BATCH:SIDE[:PRECISION], such as infer:resnet50_v1:1:224:int8")
        return Work(parts[0], parts[1], int(parts[2]), int(parts[3]), parts[4])

    def __str__(self) -> str:
        return f"{self.mode}:{self.model}:{self.batch}:{self.side}:{self.precision}".removesuffix(":f32")

    @property
    def peers(self) -> list[str]:
        return [peer for peer in CONTESTANTS[self.mode, self.precision] if peer != "ncnn" or not self.is_sequence]

    @property
    def is_sequence(self) -> bool:
        return self.model in sequences.WIDTH

    @property
    def group(self) -> str:
        """The rows that are summarised together."""
        return self.precision if self.precision != "f32" else self.mode + " sequences" * self.is_sequence

    @property
    def shape(self) -> str:
        if self.is_sequence:
            return f"{self.batch},{self.side},{sequences.WIDTH[self.model]}"
        return f"{self.batch},3,{self.side},{self.side}"

    def prepared(self) -> Path:
        """The prefix of the model's files, which the peers write on first use."""
        prefix = PEERS / "models" / f"{self.model}-{self.batch}-{self.side}"
        prefix.parent.mkdir(exist_ok=True)
        for peer, task, ending in (("mxnet", "prepare", "-calibration.npy"), ("torch", "export_from_torch", ".onnx")):
            if not Path(f"{prefix}{ending}").exists():
                run(peer_command(peer, "peer.py", task, self.model, prefix, self.shape))
        if self.precision == "int8" and not Path(f"{prefix}-int8.onnx").exists():
            run(peer_command("openvino", "quantize.py", self.model, prefix))
        return prefix

    def prepared_by(self, mxrs: str) -> Path:
        """The prefix of the checkpoint that mxrs runs, which for int8 it makes afresh."""
        prefix = self.prepared()
        if self.precision != "int8":
            return prefix
        target = Path(f"{prefix}-mxrs-int8")
        for old in target.parent.glob(f"{target.name}-*"):
            old.unlink()
        run([mxrs, "quantize", str(prefix), "--input", f"{prefix}-calibration.npy", "--out", str(target)])
        return target

    def converted_for_ncnn(self) -> Path:
        """ncnn has no batch dimension, so it gets the batch-1 graph and takes the images in turn."""
        prefix = Work(self.mode, self.model, 1, self.side).prepared()
        converter = next((PEERS / "runtimes/lib").glob("*/site-packages/pnnx/pnnx"))
        target = Path(f"{prefix}.ncnn")
        if not Path(f"{target}.param").exists():
            options = [f"ncnnparam={target}.param", f"ncnnbin={target}.bin", "pnnxbin=/dev/null", "fp16=0"]
            subprocess.run([converter, f"{prefix}.onnx", *options], check=True, capture_output=True, cwd=prefix.parent)
        return target

    def files_for(self, peer: str) -> Path:
        return self.converted_for_ncnn() if peer == "ncnn" else self.prepared()

    def peer_bench(self, peer: str, threads: int, seconds: float) -> list[str]:
        files = self.files_for(peer)
        return peer_command(peer, "peer.py", peer, self.mode, files, self.shape, threads, seconds, self.precision)

    def mxrs_bench(self, mxrs: str, threads: int, seconds: float, params: Path | None = None) -> list[str]:
        prefix = self.prepared_by(mxrs)
        return [
            mxrs, "bench", f"{prefix}-symbol.json", str(params or f"{prefix}-0000.params"),
            "--shape", f"data={self.shape}", "--threads", str(threads), "--seconds", str(seconds), "--json",
            *(["--train"] if self.mode == "train" else []),
            *(["--precision", "bf16"] if self.precision == "bf16" else []),
        ]  # fmt: skip


def peer_command(peer: str, script: str, *words: object) -> list[str]:
    return [str(PEERS / ENVIRONMENT[peer] / "bin/python"), "-B", str(HERE / script), *map(str, words)]


def output_of(command: list[str], threads: int | None) -> tuple[str, float]:
    """Runs one process, and returns what it printed and its peak MiB."""
    limits = {name: str(threads) for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "MXRS_THREADS") if threads}
    child = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env={**os.environ, **limits}, text=True
    )
    printed = child.stdout.read() if child.stdout else ""
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed:\n{printed[-2000:]}")
    return printed, usage.ru_maxrss / 1024


def run(command: list[str], threads: int | None = None) -> tuple[dict[str, Any], float]:
    """The same with the last line of JSON that it printed."""
    printed, mib = output_of(command, threads)
    return json.loads(next((line for line in reversed(printed.splitlines()) if line.startswith("{")), "{}")), mib


class Score(NamedTuple):
    """A contestant's best median, its least peak memory over its imports, and for mxrs its share of the FMA peak."""

    ms: float
    mib: float
    share: float


def best_of(rounds: int, commands: dict[str, list[str]], threads: int) -> dict[str, Score]:
    """Runs the contestants in turn, `rounds` times."""

    def score(runs: list[tuple[dict[str, Any], float]]) -> Score:
        ms = min(report["median_ms"] for report, _ in runs)
        peak_gflops = max(report.get("peak_gflops", 1) for report, _ in runs)
        mib = min(peak - report.get("imports_mib", 0) for report, peak in runs)
        return Score(ms, mib, share=1000 * runs[0][0].get("gflop", 0) / ms / peak_gflops)

    results = [{name: run(command, threads) for name, command in commands.items()} for _ in range(rounds)]
    return {name: score([result[name] for result in results]) for name in commands}
