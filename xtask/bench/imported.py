"""ONNX files from PyTorch and from Hugging Face, as mxrs, ONNX Runtime and OpenVINO all read them.

race.py calls `measure_all`. As a script, this is one peer's side: `export MODEL FILE`, or
`RUNTIME FILE ANSWERS THREADS SECONDS`.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from contest import PEERS, best_of, peer_command, run

# Each with the shape of its input. Token numbers have two axes.
MODELS = {
    "resnet50": (1, 3, 224, 224),
    "efficientnet_b0": (1, 3, 224, 224),
    "convnext_tiny": (1, 3, 224, 224),
    "vit_b_16": (1, 3, 224, 224),
    "deeplabv3_resnet50": (1, 3, 224, 224),
    "all-MiniLM-L6-v2": (1, 128),
}
MINILM = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx"
RUNTIMES = ("onnxruntime", "openvino")


def export(name: str, path: str) -> None:
    """Writes the model, and its inputs beside it."""
    import numpy as np
    import torch
    import torchvision

    shape, random = MODELS[name], np.random.default_rng(0)
    if len(shape) == 2:
        torch.hub.download_url_to_file(MINILM, path, progress=False)
        ones = np.ones(shape, np.int64)
        np.savez(
            f"{path}.npz", input_ids=random.integers(1000, size=shape), attention_mask=ones, token_type_ids=0 * ones
        )
        return
    torch.manual_seed(0)
    net = torchvision.models.get_model(name, **({"weights_backbone": None} if "deeplab" in name else {})).eval()
    # Layers that start at zero would hide the ones before them.
    for key, weight in net.named_parameters():
        if not weight.any() or "layer_scale" in key:
            torch.nn.init.normal_(weight, std=0.05)
    torch.onnx.export(net, torch.zeros(shape), path, input_names=["data"], dynamo=False)
    np.savez(f"{path}.npz", data=random.standard_normal(shape, np.float32))


def loaded(runtime: str, path: str, feed: dict[str, Any], threads: int) -> Callable[[], Any]:
    """What computes the first output."""
    if runtime == "onnxruntime":
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options)
        return lambda: session.run(None, feed)[0]
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(feed, share_outputs=True)[0]


def time_runtime(runtime: str, path: str, answers: str, threads: int, seconds: float) -> None:
    """Fails unless it gives the `answers` that mxrs gave."""
    import numpy as np

    call, theirs = loaded(runtime, path, dict(np.load(f"{path}.npz")), threads), np.load(answers)["out:0"]
    for _ in range(3):
        own = call()
    if not np.linalg.norm(own - theirs) < 1e-4 * np.linalg.norm(own):
        sys.exit(f"mxrs and {runtime} differ on {path}")
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    print(json.dumps({"median_ms": 1000 * statistics.median(times)}))


def measure_all(args: argparse.Namespace) -> list[float]:
    """Prints a row for each model, and returns the faster runtime's time over mxrs's for each."""
    speeds = []
    for name in MODELS:
        path = PEERS / "models" / f"imported-{name}.onnx"
        path.parent.mkdir(exist_ok=True)
        inputs, answers = f"{path}.npz", f"{path}-answers.npz"
        if not Path(inputs).exists():
            run(peer_command("torch", "imported.py", "export", name, path))
        run([args.mxrs, "run", str(path), "--input", inputs, "--output", answers])
        commands = {
            it: peer_command(it, "imported.py", it, path, answers, args.threads, args.seconds) for it in RUNTIMES
        }
        timing = ["--threads", str(args.threads), "--seconds", str(args.seconds), "--json"]
        commands["mxrs"] = [args.mxrs, "bench", str(path), "--input", inputs, *timing]
        scores = best_of(args.rounds, commands, args.threads)
        speeds.append(min(scores[runtime].ms for runtime in RUNTIMES) / scores["mxrs"].ms)
        times = [f"{contestant} {score.ms:.4g} ms" for contestant, score in scores.items()]
        print(" | ".join([f"onnx:{name:28}", *times, f"speed {speeds[-1]:.2f}x"]), flush=True)
    print(
        f"onnx, against the faster runtime: speed {statistics.geometric_mean(speeds):.2f}x, at worst {min(speeds):.2f}x"
    )
    return speeds


if __name__ == "__main__":
    if sys.argv[1] == "export":
        export(*sys.argv[2:])
    else:
        time_runtime(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), float(sys.argv[5]))
