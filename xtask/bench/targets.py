"""The measures that are not a race of whole networks. Each prints one line, with its ratio from this run."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from contest import HERE, PEERS, Work, best_of, output_of, peer_command, run

RESNET50 = Work("infer", "resnet50_v1", 1, 224)


def imperative_training(args: argparse.Namespace) -> None:
    work = Work("train", "bottleneck", 64, 32)
    commands = {
        "torch": work.peer_bench("torch", args.threads, args.seconds),
        "mxrs": [*work.mxrs_bench(args.mxrs, args.threads, args.seconds), "--imperative"],
    }
    torch, mxrs = (score.ms for score in best_of(args.rounds, commands, args.threads).values())
    print(f"imperative {work}: torch {torch:.1f} ms, mxrs {mxrs:.1f} ms | speed {torch / mxrs:.2f}x")


def additions(args: argparse.Namespace) -> None:
    commands = {
        "mxnet": peer_command("mxnet", "reference.py", "additions"),
        "mxrs": [args.xtask, "probe", "additions"],
    }
    mxnet, mxrs = (score.ms for score in best_of(args.rounds, commands, args.threads).values())
    print(f"100,000 additions of 16 elements: mxnet {mxnet:.0f} ms, mxrs {mxrs:.0f} ms | speed {mxnet / mxrs:.1f}x")


def first_answer(args: argparse.Namespace) -> None:
    """A peer's clock stops at its answer. mxrs's stops only when it has written a file and ended."""

    def milliseconds(command: list[str]) -> float:
        start = time.time()
        report, _ = run(command, args.threads)
        return 1000 * (report.get("answered_at", time.time()) - start)

    prefix, shape = RESNET50.prepared(), RESNET50.shape
    with tempfile.TemporaryDirectory() as folder:
        image, answer = f"{folder}/image.params", f"{folder}/answer.params"
        run(peer_command("mxnet", "reference.py", "image", image, shape))
        commands = {
            peer: peer_command(peer, "peer.py", peer, "once", RESNET50.files_for(peer), shape, args.threads)
            for peer in args.peers
        }
        commands["mxrs"] = [args.mxrs, "run", str(prefix), "--input", image, "--output", answer]
        rounds = [{name: milliseconds(command) for name, command in commands.items()} for _ in range(args.rounds)]
    best = {name: min(times[name] for times in rounds) for name in commands}
    times = ", ".join(f"{name} {ms:.0f} ms" for name, ms in best.items())
    print(f"start to ResNet-50's first answer: {times} | {best.pop('mxrs') / min(best.values()):.2f} of the quickest")


def denormal_weights(args: argparse.Namespace) -> None:
    # DenseNet's BatchNorm layers come before its convolutions, so they cannot be folded away.
    for work in (RESNET50, Work("infer", "densenet121", 1, 224)):
        with tempfile.TemporaryDirectory() as folder:
            params = Path(folder) / "denormal.params"
            run(peer_command("mxnet", "reference.py", "denormal", f"{work.prepared()}-0000.params", params))
            commands = {
                "plain": work.mxrs_bench(args.mxrs, args.threads, args.seconds),
                "denormal": work.mxrs_bench(args.mxrs, args.threads, args.seconds, params),
            }
            plain, denormal = (score.ms for score in best_of(args.rounds, commands, args.threads).values())
        print(f"{work}, a fifth denormal: {denormal:.1f} ms for {plain:.1f} ms | {denormal / plain:.2f} times as long")


def planning(args: argparse.Namespace) -> None:
    for nodes in (300, 3000):
        commands = {str(size): [args.xtask, "probe", "planning", str(size)] for size in (nodes, 10 * nodes)}
        small, large = (score.ms for score in best_of(args.rounds, commands, args.threads).values())
        sizes = f"{nodes:,} operators {small:.1f} ms, {10 * nodes:,} {large:.1f} ms"
        print(f"loading and planning: {sizes} | {large / small:.1f} times as long")


def lengths(args: argparse.Namespace) -> None:
    reports = [run([args.xtask, "probe", "lengths"], args.threads)[0] for _ in range(args.rounds)]
    new, cached = (min(report[name] for report in reports) for name in ("new_ms", "cached_ms"))
    print(f"MiniLM at new lengths: {new:.1f} ms for {cached:.1f} ms with every plan | {new / cached:.2f} times as long")


def imperative_inference(args: argparse.Namespace) -> None:
    probes = {f"distilgpt2 at length {tokens}": ["imperative", str(tokens)] for tokens in (1, 16, 128)}
    for label, probe in (probes | {"step of an LSTM": ["imperative-lstm"]}).items():
        reports = [run([args.xtask, "probe", *probe], args.threads)[0] for _ in range(args.rounds)]
        imperative, planned = (min(report[name] for report in reports) for name in ("imperative_ms", "planned_ms"))
        times = f"{imperative:.2f} ms for {planned:.2f} ms as a plan"
        print(f"imperative {label}: {times} | {imperative / planned:.2f} times as long")


def generation(args: argparse.Namespace) -> None:
    subprocess.run([HERE / "install-peers", "transformers"], check=True, stdout=subprocess.DEVNULL)
    build = "cargo build --quiet --locked --release --package mxrs-zoo --features tokenizers --example generate"
    subprocess.run(build.split(), check=True, cwd=HERE)
    folder = PEERS / "transformers"
    words = [str(folder), "To bake a good loaf of bread, first", "100"]
    rounds = []
    for _ in range(args.rounds):
        torch, _ = run(peer_command("torch", "generate.py", *words), args.threads)
        printed, mib = output_of([str(Path(args.mxrs).parent / "examples/generate"), *words], args.threads)
        timing, text = printed.removesuffix("\n").split("\n", 1)
        if text != torch["text"]:
            sys.exit(f"distilgpt2 wrote {text!r}, and in PyTorch {torch['text']!r}")
        rounds.append((torch["ms"], float(timing.split()[-2]), mib))
    theirs, ours, mib = map(min, zip(*rounds, strict=True))
    times = f"torch {theirs:.0f} ms, mxrs {ours:.0f} ms {mib:.0f} MiB"
    print(f"distilgpt2's 100 tokens: {times} | speed {theirs / ours:.2f}x")


def measure_all(args: argparse.Namespace) -> None:
    if "torch" in args.peers:
        imperative_training(args)
        generation(args)
    for measure in (additions, first_answer, denormal_weights, planning, lengths, imperative_inference):
        measure(args)
