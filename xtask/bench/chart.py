"""Draws the race as a bar chart."""

import math
from dataclasses import dataclass
from html import escape

from contest import Work

NAMES = {"mxnet": "MXNet", "torch": "PyTorch", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "ncnn": "ncnn"}
COLOURS = {"infer": "#2b6cb0", "train": "#c05621"}
WIDTH, LEFT, RIGHT, TOP, LINE = 790, 280, 150, 44, 24


@dataclass(frozen=True)
class Row:
    """mxrs against the fastest peer on one piece of work."""

    work: Work
    peer: str
    speed: float
    memory: float


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(rows: list[Row]) -> str:
    unit = (WIDTH - LEFT - RIGHT) / math.ceil(max(1, *(row.speed for row in rows)))
    bottom = TOP + LINE * len(rows)
    parts = [
        (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}"'
        ' font-family="sans-serif" font-size="13" fill="#1a202c">'),
        '<rect width="100%" height="100%" fill="white"/>',
        text(WIDTH / 2, 24, "Speed of mxrs over the fastest peer's (longer is better)", "middle"),
    ]
    for index, row in enumerate(rows):
        y, length, work = TOP + LINE * index, row.speed * unit, row.work
        parts += [
            text(LEFT - 8, y + 14, f"{work.mode} {work.model}, batch {work.batch}, {work.precision}", "end"),
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{LINE - 6}" fill="{COLOURS[work.mode]}"/>',
            text(LEFT + max(length, unit) + 6, y + 14, f"{row.speed:.2f}x {NAMES[row.peer]}"),
        ]
    parts += [
        f'<path d="M{LEFT + unit:.0f} {TOP - 6}V{bottom}" stroke="#1a202c" stroke-dasharray="4 3"/>',
        text(LEFT + unit, bottom + 18, "the fastest peer", "middle"),
        "</svg>\n",
    ]
    return "\n".join(parts)
