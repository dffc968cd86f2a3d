"""Finds the Python files of MXNet 1.9.1: those that are installed, or else a copy in mxrs's cache."""

from __future__ import annotations

import compileall
import importlib.machinery
import os
import subprocess
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

VERSION = "1.9.1"
# Only its Python files are used, which serve on any platform.
PLATFORM = "manylinux2014_x86_64"
SHA256 = "65d5dac162c87a14d138d888b54494d515036d9047ae804ff51f770bd02197a6"


def cache() -> Path:
    """The same folder as for the `mxrs` command."""
    if os.environ.get("MXRS_HOME"):
        return Path(os.environ["MXRS_HOME"]).expanduser().absolute()
    named = Path(os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", ""))
    if sys.platform == "darwin":
        return Path.home() / "Library/Caches/mxrs"
    return (named if named.is_absolute() else Path.home() / ".cache") / "mxrs"


def installed() -> Path | None:
    spec = importlib.machinery.PathFinder.find_spec("mxnet")
    if spec is None or spec.origin is None:
        return None
    about = Path(spec.origin).with_name("libinfo.py")
    return about.parent if about.is_file() and f'__version__ = "{VERSION}"'.encode() in about.read_bytes() else None


def download(folder: Path) -> Path:
    """pip knows the user's index and proxy, and checks the hash."""
    requirement = folder / "requirement.txt"
    requirement.write_text(f"mxnet=={VERSION} --hash=sha256:{SHA256}\n")
    options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:", f"--platform={PLATFORM}"]
    places = ["--require-hashes", f"--requirement={requirement}", f"--dest={folder}"]
    command = [sys.executable, "-m", "pip", "download", *options, *places]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ImportError(
            f"mxrs needs the Python files of MXNet {VERSION}, and pip could not get them:\n{done.stderr.strip()}\n"
            f"Try again, or install them yourself with: pip install --no-deps mxnet=={VERSION}"
        )
    return next(folder.glob("*.whl"))


def fetch(home: Path) -> None:
    """`home` appears whole or not at all, also if several processes start at once."""
    print(f"mxrs: getting the Python files of MXNet {VERSION} through pip, once, into {home}", file=sys.stderr)
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent, prefix=".download-") as scratch:
        files = Path(scratch, "files")
        with zipfile.ZipFile(download(Path(scratch))) as wheel:
            names = [name for name in wheel.namelist() if name.startswith("mxnet")]
            wheel.extractall(files, [name for name in names if name.endswith((".py", "LICENSE", "NOTICE"))])
        # As pip would. Newer Pythons would otherwise warn of the escapes in MXNet's doc strings.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compileall.compile_dir(files, ddir=home, quiet=2)
        try:
            files.rename(home)
        except OSError:
            if not (home / "mxnet/__init__.py").is_file():
                raise


def folder() -> Path:
    """The folder of the package `mxnet`."""
    if found := installed():
        return found
    home = cache() / f"mxnet-{VERSION}"
    if not (home / "mxnet/__init__.py").is_file():
        try:
            fetch(home)
        except OSError as error:
            raise ImportError(f"mxrs cannot keep MXNet's Python files in {home}: {error}; set MXRS_HOME") from error
    return home / "mxnet"
