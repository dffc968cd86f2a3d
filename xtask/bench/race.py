#!/usr/bin/env python3
"""Times mxrs beside MXNet, PyTorch, ONNX Runtime, OpenVINO and ncnn: same graph, same weights, one run.

WORK is MODE:MODEL:BATCH:SIDE[:PRECISION], such as infer:resnet50_v1:1:224:int8; the name of a list, which is `infer`,
`train`, `sequences`, `int8` or `bf16`; `onnx` for the models of imported.py; or `targets` for the measures in
targets.py. The default is all but `bf16`, which needs a processor that multiplies in it.

Before a model is timed, mxrs's answer is checked against MXNet's in f32. Then every contestant runs in a process of its
own, in turn, `rounds` times, and keeps its best median. `speed` is the fastest peer's time over mxrs's. `memory` is
mxrs's peak RSS over that peer's, less its RSS after imports. With --need, the exit status is 1 unless the geometric
mean of `speed` reaches it, every row's `speed` reaches --floor, and no row's `memory` passes --memory.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

import chart
import imported
import targets
from contest import ENVIRONMENT, HERE, Work, best_of, peer_command, run

LISTS = {
    "infer": """infer:resnet18_v1:1:224 infer:resnet50_v1:1:224 infer:resnet50_v1:16:224 infer:vgg16:1:224
        infer:mobilenet1.0:1:224 infer:mobilenetv2_1.0:1:224 infer:densenet121:1:224 infer:squeezenet1.1:1:224
        infer:inceptionv3:1:299""",
    "train": "train:resnet18_v1:16:224 train:resnet50_v1:8:224 train:mobilenet1.0:16:224 train:bottleneck:64:32",
    "sequences": """infer:bert:1:128 infer:minilm:1:32 infer:minilm:8:256 infer:lstm:1:100 infer:lstm:32:35
        infer:mlp:1:1 train:minilm:16:128 train:lstm:32:35 train:gru:32:48 train:mlp:64:1""",
    "int8": """infer:resnet18_v1:1:224:int8 infer:resnet50_v1:1:224:int8 infer:mobilenetv2_1.0:1:224:int8
        infer:bert:1:128:int8 infer:minilm:8:256:int8""",
    "bf16": """infer:resnet50_v1:1:224:bf16 infer:mobilenetv2_1.0:1:224:bf16 infer:bert:1:128:bf16
        train:resnet50_v1:8:224:bf16 train:minilm:16:128:bf16""",
}


def race(work: Work, args: argparse.Namespace) -> chart.Row:
    peers = [peer for peer in work.peers if peer in args.peers]
    if not peers:
        sys.exit(f"{work} needs one of the peers {', '.join(work.peers)}")
    commands = {peer: work.peer_bench(peer, args.threads, args.seconds) for peer in peers}
    commands["mxrs"] = work.mxrs_bench(args.mxrs, args.threads, args.seconds)
    checked = args.mxrs, work.mode, work.prepared(), work.shape, work.precision
    answer, _ = run(peer_command("mxnet", "reference.py", "check", *checked), args.threads)
    result = best_of(args.rounds, commands, args.threads)
    cells = [f"{work!s:33}"] + [f"{name} {ms:.4g} ms {mib:.0f} MiB" for name, (ms, mib, _) in result.items()]
    ms, mib, share = result.pop("mxrs")
    fastest = min(result, key=lambda peer: result[peer])
    row = chart.Row(work, fastest, speed=result[fastest].ms / ms, memory=mib / result[fastest].mib)
    errors = ", ".join(f"{what} off by {error:.0e}" for what, error in answer.items())
    ratios = f"speed {row.speed:.2f}x, memory {row.memory:.2f}x, {share:.0%} of the FMA peak"
    print(" | ".join([*cells, ratios, errors]), flush=True)
    return row


def summarise(label: str, rows: list[chart.Row], args: argparse.Namespace) -> bool:
    """Prints the rows' summary, and returns whether they reach what the flags ask."""
    speeds, memory = [row.speed for row in rows], max(row.memory for row in rows)
    mean = statistics.geometric_mean(speeds)
    print(f"{label}, against the fastest peer: speed {mean:.2f}x, at worst {min(speeds):.2f}x; memory {memory:.2f}x at most")
    return args.need is None or (mean >= args.need and min(speeds) >= args.floor and memory <= args.memory)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="cargo xtask bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", nargs="*", metavar="WORK", default=["infer", "train", "sequences", "int8", "onnx", "targets"])
    parser.add_argument("--mxrs", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--xtask", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--peers", type=lambda text: text.split(","), default=list(ENVIRONMENT))
    parser.add_argument("--need", type=float)
    parser.add_argument("--floor", type=float, default=0)
    parser.add_argument("--memory", type=float, default=math.inf)
    parser.add_argument("--chart", type=Path, help="draws the speeds into this SVG file")
    args = parser.parse_args()
    if unknown := set(args.peers) - set(ENVIRONMENT):
        parser.error(f"{', '.join(unknown)} is not among the peers {', '.join(ENVIRONMENT)}")
    if min(args.rounds, args.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return args


def main() -> int:
    args = arguments()
    words = [word for word in args.work if word not in ("onnx", "targets")]
    works = [Work.parse(row) for word in words for row in LISTS.get(word, word).split()]
    environments = {"mxnet"} | {ENVIRONMENT[peer] for peer in args.peers}
    environments |= {"torch" for work in works if work.is_sequence}
    environments |= {"torch", "runtimes"} if "onnx" in args.work else set()
    if subprocess.run([HERE / "install-peers", *sorted(environments)], check=False).returncode:
        return 1

    rows = [race(work, args) for work in works]
    groups = dict.fromkeys(work.group for work in works)
    reached = [summarise(group, [row for row in rows if row.work.group == group], args) for group in groups]
    if "onnx" in args.work:
        speeds = imported.measure_all(args)
        reached.append(args.need is None or (statistics.geometric_mean(speeds) >= args.need and min(speeds) >= args.floor))
    if args.chart and rows:
        args.chart.write_text(chart.draw(rows))
    if "targets" in args.work:
        targets.measure_all(args)
    return int(not all(reached))


if __name__ == "__main__":
    sys.exit(main())
