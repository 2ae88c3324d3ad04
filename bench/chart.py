"""Draws docs/images/sampler.svg from what `scripts/bench sampler strategies` pipes in."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

OUTPUT = Path(__file__).parents[1] / "docs/images/sampler.svg"


def main() -> None:
    table = [line.strip("|\n ").split(" | ") for line in sys.stdin if line.startswith("| ")]
    strategies, rows = table[0][4:], table[1:3]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tokendraw", "font.size": 9})
    figure, panels = plt.subplots(1, 2, figsize=(9, 3), sharex=True, sharey=True, layout="tight")
    for panel, row in zip(panels, rows, strict=True):
        cells = [cell.rstrip("×").split("; ") for cell in row[4:]]
        ours = [float(reads) for _, reads, _ in cells]
        theirs = [float(reads) * float(faster) for _, reads, faster in cells]
        for shift, name, reads, colour, style in (
            (-0.2, "tokendraw", ours, "#0b6e99", "%.2f"),
            (0.2, "llama.cpp", theirs, "#b0b7bd", "%.0f"),
        ):
            places = [place + shift for place in range(len(reads))]
            panel.bar_label(
                panel.barh(places, reads, 0.38, color=colour, label=name), fmt=style, padding=3
            )
        panel.axvline(1, color="#444", linewidth=0.8, linestyle=":")
        panel.set(title=f"{row[0]} rows", xscale="log", xlim=(0.5, 4000))
        panel.set_xlabel("time, in reads of the logits (log scale)")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(strategies)), strategies)
    panels[0].invert_yaxis()
    panels[0].legend(frameon=False)
    figure.savefig(OUTPUT, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
