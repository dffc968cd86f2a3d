"""The pytest plugin of run.py: keeps the tests off the network, and reports each as it starts and ends."""

import json
import os
import signal
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

PLAN = json.loads(Path(os.environ["SUITE_PLAN"]).read_text())
NETWORK = ("socket.connect", "socket.bind", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")
current: dict[str, str] = {}


def emit(**fields: str) -> None:
    with open(os.environ["SUITE_EVENTS"], "a") as events:
        print(json.dumps(fields), file=events)


def refuse_network(event: str, _: object) -> None:
    if event in NETWORK:
        pytest.skip("network", allow_module_level=True)


def pytest_configure() -> None:
    import mxnet  # noqa: F401

    # Some tests expect that an earlier download has made it.
    os.mkdir("data")
    sys.addaudithook(refuse_network)


def draw_images(test_class: Any) -> None:
    """TestImage downloads 16 photos in a set-up method that pytest does not call. It gets drawn ones."""
    import numpy
    from PIL import Image

    os.mkdir("images")
    for at in range(16):
        small = numpy.random.RandomState(at).randint(256, size=(12, 16, 3)).astype("uint8")
        Image.fromarray(small).resize((340 + 7 * at, 300 + 5 * at), Image.Resampling.BICUBIC).save(f"images/{at}.jpg")
        test_class.IMAGES.append(os.path.abspath(f"images/{at}.jpg"))
    test_class.IMAGES_DIR = os.path.abspath("images")


def pytest_collection_modifyitems(items: list[Any]) -> None:
    items[:] = [item for item in items if item.name not in PLAN["done"] and item.name in PLAN["only"]]
    for item in items:
        if item.cls and item.cls.__name__ == "TestImage" and not item.cls.IMAGES:
            draw_images(item.cls)


def pytest_runtest_logstart(nodeid: str) -> None:
    current.clear()
    current.update(test=nodeid.split("::")[-1], outcome="passed")
    emit(started=current["test"])


def out_of_time(*_: object) -> None:
    current["outcome"] = "too slow"
    pytest.fail("out of processor time")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Generator[None, object, object]:
    signal.signal(signal.SIGPROF, out_of_time)
    signal.setitimer(signal.ITIMER_PROF, PLAN["cpu"], 0.2)
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def pytest_runtest_logreport(report: Any) -> None:
    if not report.passed and current["outcome"] == "passed":
        current.update(outcome=report.outcome, why=str(report.longrepr)[-600:])


def pytest_runtest_logfinish() -> None:
    emit(**current)
