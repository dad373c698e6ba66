"""What a variable, a clique and an edge look like. A box is drawn with its top left corner at the origin."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from einpgm.model import Label
from einpgm.plotting import fonts
from einpgm.plotting.picture import Outline, Point, Shape, Text

INK, LINE, TRACK = "#1c2530", "#5b6774", "#e9edf1"
TITLE, SMALL, ROW, PAD = 12, 11, 15, 7  # two font sizes, the height of a line, and the space inside a box
BAR, WIDEST_TITLE, WIDEST_STATE, MOST_NAMES = 48, 190, 130, 60


class Colours(NamedTuple):
    fill: str
    border: str
    bar: str
    thickness: float = 1


UNOBSERVED = Colours("#dfeaf6", "#6f8cab", "#3b78b8")
OBSERVED = Colours("#ffd98e", "#a85f00", "#d9820b", 2.2)
WEIGHTED = Colours("#fff1d2", "#c58a2e", "#3b78b8", 1.4)
DECISION = Colours("#e3f1df", "#5c9450", "#4c9a3c", 1.4)
UTILITY = Colours("#f6e3ee", "#a8638a", "none", 1.4)
SEPARATOR = Colours("#f5f6f8", "#9aa4af", "none")


class Box(NamedTuple):
    width: float
    height: float
    shapes: list[Shape]


def variable(title: str, note: str, bars: Sequence[tuple[str, float]], colours: Colours, radius: float = 5) -> Box:
    """The title, any note, and a bar for each (label, probability). `radius` is that of the corners."""
    lines = _title_lines(fonts.plain(title))
    notes = [fonts.shortened(fonts.plain(note), WIDEST_TITLE, SMALL)] if note else []
    labels = [fonts.shortened(fonts.plain(label), WIDEST_STATE, SMALL) for label, _ in bars]
    numbers = [_percent(p) for _, p in bars]
    left = PAD + _widest(labels, SMALL) + 5
    right = PAD + _widest([*numbers, "00.0%"], SMALL) + 5
    width = max(_widest(lines, TITLE, True), _widest(notes, SMALL), 24) + 2 * PAD + 4
    width = max(width, left + BAR + right) if bars else width
    head = ROW * (len(lines) + len(notes)) + (6 if bars else 12)
    height = head + ROW * len(bars) + (7 if bars else 0)

    shapes: list[Shape] = [_rounded(width, height, radius, colours.fill)]
    if bars:
        shapes.append(_rounded(width, height, radius, "white", top=head))
    for k, line in enumerate([*lines, *notes]):
        y, bold = (14.5 if bars else 17.5) + ROW * k, k < len(lines)
        shapes.append(Text(line, width / 2, y, TITLE if bold else SMALL, INK, "middle", bold))
    for k, (label, number, (_, p)) in enumerate(zip(labels, numbers, bars)):
        y, track = head + 3 + ROW * k, width - left - right
        shapes += [Text(label, PAD, y + 11.5, SMALL, INK), Text(number, width - PAD, y + 11.5, SMALL, INK, "end")]
        for length, fill in (track, TRACK), (track * p, colours.bar):
            corners = [(left, y + 3), (left + length, y + 3), (left + length, y + 12), (left, y + 12)]
            shapes.append(Outline("MLLLZ", corners, fill))
    return Box(width, height, [*shapes, _rounded(width, height, radius, "none", colours.border, colours.thickness)])


def gaussian(title: str, note: str, colours: Colours) -> Box:
    """With the double border that marks a continuous variable."""
    inner = variable(title, note, [], colours)
    w, h = inner.width + 6, inner.height + 6
    return Box(w, h, [_rounded(w, h, 8, "white", colours.border), *(moved(shape, 3, 3) for shape in inner.shapes)])


def utility(title: str, note: str) -> Box:
    """A diamond, cut flat above and below to hold its text."""
    inner = variable(title, note, [], UTILITY)
    w, h = inner.width + 24, inner.height
    tip = min(14, 0.14 * w)  # edges meet the flat part
    corners = [(0, h / 2), (tip, 0), (w - tip, 0), (w, h / 2), (w - tip, h), (tip, h)]
    texts = [moved(shape, 12, 0) for shape in inner.shapes if isinstance(shape, Text)]
    return Box(w, h, [Outline("MLLLLLZ", corners, UTILITY.fill, UTILITY.border, UTILITY.thickness), *texts])


def bars_of(states: Sequence[Label], posterior: np.ndarray, most: int) -> list[tuple[str, float]]:
    """In the order declared. Past `most`, the least likely states share the last bar."""
    if len(states) <= most:
        return list(zip(map(str, states), posterior.tolist()))
    kept, rest = np.split(np.argsort(-posterior, kind="stable"), [most - 1])
    shown = [(str(states[k]), float(posterior[k])) for k in sorted(kept)]
    return [*shown, (f"({len(rest):,} others)", float(posterior[rest].sum()))]


def group(names: Sequence[str], is_clique: bool) -> Box:
    """A clique or a separator."""
    size, colours, pad = (TITLE, UNOBSERVED, PAD) if is_clique else (SMALL, SEPARATOR, 3)
    words = [fonts.shortened(fonts.plain(name), WIDEST_TITLE, size) for name in names[:MOST_NAMES]]
    words += [f"({len(names) - MOST_NAMES:,} others)"] * (len(names) > MOST_NAMES)
    words = [f"{word}," for word in words[:-1]] + words[-1:]
    limit = max(130, math.sqrt(3 * ROW * fonts.width(" ".join(words), size)))
    lines = fonts.wrapped(words, limit, size)
    width, height = _widest(lines, size) + 2 * pad + 8, ROW * len(lines) + 2 * pad
    texts = [Text(line, width / 2, pad + 11.5 + ROW * k, size, INK, "middle") for k, line in enumerate(lines)]
    return Box(width, height, [_rounded(width, height, 12 if is_clique else 0, colours.fill, colours.border), *texts])


def edge(route: Sequence[Point], arrow: bool) -> list[Shape]:
    """Straight down through each band, and an S-curve across each gap."""
    start, *turns, (x, y) = route
    if arrow:  # the last curve must end above the arrowhead
        turns[-1] = x, min(turns[-1][1], y - 8)
    points = [start]
    for (x0, y0), (x1, y1) in zip(turns[::2], turns[1::2]):
        bend = 0.45 * (y1 - y0)
        points += [(x0, y0), (x0, y0 + bend), (x1, y1 - bend), (x1, y1)]
    line = Outline("M" + "LC" * (len(turns) // 2) + "L", [*points, (x, y - 7 * arrow)], stroke=LINE, thickness=1.2)
    return [line, Outline("MLLZ", [(x, y - 0.5), (x - 3.6, y - 9), (x + 3.6, y - 9)], LINE)] if arrow else [line]


def moved(shape: Shape, dx: float, dy: float) -> Shape:
    if isinstance(shape, Text):
        return shape._replace(x=shape.x + dx, y=shape.y + dy)
    return shape._replace(points=[(x + dx, y + dy) for x, y in shape.points])


def _title_lines(title: str) -> list[str]:
    """At most three, broken after spaces and underscores."""
    lines = fonts.wrapped(re.split(r"(?<=[ _])", title), WIDEST_TITLE, TITLE, True, glue="")
    lines[2:] = ["".join(lines[2:])] if lines[2:] else []
    return [fonts.shortened(line.strip(), WIDEST_TITLE, TITLE, True) for line in lines]


def _widest(lines: Sequence[str], size: float, bold: bool = False) -> float:
    return max((fonts.width(line, size, bold) for line in lines), default=0)


def _percent(p: float) -> str:
    """Only what is impossible shows as 0%, and only what is certain as 100%."""
    if p == 0 or p > 1 - 1e-14:
        return f"{p:.0%}"
    return "<0.1%" if p < 0.0005 else ">99.9%" if p >= 0.9995 else f"{p:.1%}"


def _rounded(
    w: float, h: float, radius: float, fill: str, stroke: str = "none", thickness: float = 1, top: float = 0
) -> Outline:
    """A rectangle with round corners, or the part of it below `top`."""
    r, t = radius, 0 if top else radius
    points = [(0, top + t), (0, top), (t, top), (w - t, top), (w, top), (w, top + t)]
    points += [(w, h - r), (w, h), (w - r, h), (r, h), (0, h), (0, h - r)]
    return Outline("MQLQLQLQZ", points, fill, stroke, thickness)
