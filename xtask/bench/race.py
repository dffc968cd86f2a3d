#!/usr/bin/env python3
"""Times mxrs beside MXNet, PyTorch, ONNX Runtime, OpenVINO and ncnn: same graph, same weights, one run.

WORK is MODE:MODEL:BATCH:SIDE, such as infer:resnet50_v1:1:224; `infer` or `train` for its default list; or `targets`
for the measures in targets.py. The default is all three.

Before a model is timed, mxrs's answer is checked against MXNet's. Then every contestant runs in a process of its own,
in turn, `rounds` times, and keeps its best median. `speed` is the fastest peer's time over mxrs's. `memory` is mxrs's
peak RSS over that peer's, less its RSS after imports. With --need, the exit status is 1 unless the geometric mean of
`speed` reaches it, every row's `speed` reaches --floor, and no row's `memory` passes --memory.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

import chart
import targets
from contest import ENVIRONMENT, HERE, Work, best_of, peer_command, run

CONTESTANTS = {"infer": list(ENVIRONMENT), "train": ["mxnet", "torch"]}
DEFAULT_WORK = [
    "infer:resnet18_v1:1:224",
    "infer:resnet50_v1:1:224",
    "infer:resnet50_v1:16:224",
    "infer:vgg16:1:224",
    "infer:mobilenet1.0:1:224",
    "infer:mobilenetv2_1.0:1:224",
    "infer:densenet121:1:224",
    "infer:squeezenet1.1:1:224",
    "infer:inceptionv3:1:299",
    "train:resnet18_v1:16:224",
    "train:resnet50_v1:8:224",
    "train:mobilenet1.0:16:224",
    "train:bottleneck:64:32",
]


def race(work: Work, args: argparse.Namespace) -> chart.Row:
    peers = [peer for peer in CONTESTANTS[work.mode] if peer in args.peers]
    if not peers:
        sys.exit(f"{work} needs one of the peers {', '.join(CONTESTANTS[work.mode])}")
    check = peer_command("mxnet", "reference.py", "check", args.mxrs, work.mode, work.prepared(), work.shape)
    answer, _ = run(check, args.threads)
    commands = {peer: work.peer_bench(peer, args.threads, args.seconds) for peer in peers}
    commands["mxrs"] = work.mxrs_bench(args.mxrs, args.threads, args.seconds)
    result = best_of(args.rounds, commands, args.threads)
    cells = [f"{work!s:28}"] + [f"{name} {ms:.1f} ms {mib:.0f} MiB" for name, (ms, mib, _) in result.items()]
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
    parser.add_argument("work", nargs="*", metavar="WORK", default=[*CONTESTANTS, "targets"])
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
    words = [word for word in args.work if word != "targets"]
    works = [Work.parse(w) for word in words for w in [d for d in DEFAULT_WORK if d.startswith(word)] or [word]]
    environments = {"mxnet"} | {ENVIRONMENT[peer] for peer in args.peers}
    if subprocess.run([HERE / "install-peers", *sorted(environments)], check=False).returncode:
        return 1

    rows = [race(work, args) for work in works]
    by_mode = {mode: [row for row in rows if row.work.mode == mode] for mode in CONTESTANTS}
    reached = [summarise(mode, group, args) for mode, group in by_mode.items() if group]
    if args.chart and rows:
        args.chart.write_text(chart.draw(rows))
    if "targets" in args.work:
        targets.measure_all(args)
    return int(not all(reached))


if __name__ == "__main__":
    sys.exit(main())
