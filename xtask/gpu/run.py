"""Checks mxrs on gpu(0), and times it beside PyTorch. It needs NumPy, and PyTorch for the timing."""

import argparse
import os
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The groups in which nothing may go through the host.
STRICT = (HERE / "strict-groups.txt").read_text().split()

Step = tuple[list[str | Path], dict[str, str]]


def parts(ctx: str) -> dict[str, list[Step]]:
    """The commands of each part, with what they add to the environment."""

    def parity(is_strict: bool, *flags: str) -> Step:
        cases = [path for path in sorted(HERE.glob("*.jsonl")) if (path.stem in STRICT) == is_strict]
        command: list[str | Path] = [sys.executable, "-B", HERE / "check.py", HERE / "mxrs", *cases]
        # Each case is a process, which takes a second to start a GPU.
        return [*command, "--jobs", jobs, "--", "--ctx", ctx, *flags], {"MXRS_GPU_STRICT": str(int(is_strict))}

    jobs = str(min(os.cpu_count() or 1, 12))
    return {
        "tests": [([HERE / "tests", "--ignored", "--test-threads=1", "--skip=simulated::", "--skip=loading::"], {})],
        "parity": [parity(True), parity(True, "--imperative"), parity(False)],
        "scenarios": [([HERE / "xtask", "repro", "--ctx", ctx], {})],
        "speed": [([sys.executable, "-B", HERE / "versus.py", HERE / "mxrs", ctx], {})],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts(''))} (default: all)")
    parser.add_argument("--ctx", default="gpu:0", help="the device for all but the tests")
    args = parser.parse_args()
    known = parts(args.ctx)
    if unknown := set(args.parts) - set(known):
        parser.error(f"there is no part {unknown.pop()}")
    # The libraries that PyTorch's wheels brought.
    environment = {"MXRS_CUDA_PATH": sysconfig.get_path("purelib"), **os.environ}
    failed = []
    for name in args.parts or known:
        print(f"== {name}", flush=True)
        start = time.monotonic()
        codes = [subprocess.call(command, env=environment | added) for command, added in known[name]]
        failed += [name] if any(codes) else []
        print(f"== {name}: {'FAILED' if any(codes) else 'ok'} in {time.monotonic() - start:.0f} s\n", flush=True)
    print(f"failed: {', '.join(failed)}" if failed else "all passed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
