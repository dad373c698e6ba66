"""Draws the README's chart from the first table of docs/performance.md: python -m benchmarks.chart"""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"


def main():
    table = re.search(r"^\| network .*?^\| geometric mean.*?$", (DOCS / "performance.md").read_text(), re.M | re.S)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table[0].splitlines()[2:]]
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    series = (
        (-1, -0.2, "#2b6cb0", "its documented interface"),
        (-2, 0.2, "#a9c4e4", "its raw compiled circuit, if faster"),
    )
    for column, shift, colour, label in series:
        ratios = [float(row[column].replace(",", "")) for row in rows]
        bars = axes.barh([k + shift for k in range(len(rows))], ratios, 0.4, color=colour, label=label, log=True)
        axes.bar_label(bars, [row[column] for row in rows], padding=2, fontsize=8)
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.set(
        xlim=(1, 30_000), ylim=(len(rows) - 0.4, -0.6), xlabel="times as fast as the fastest peer, on two CPU cores"
    )
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        title="All marginals of a batch, with the peer called through",
        loc="outside upper center",
        ncols=2,
        frameon=False,
    )
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "einpgm"}):
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
    return figure


if __name__ == "__main__":
    main()
