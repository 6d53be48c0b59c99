"""The plot of the headline figures, docs/speed.svg."""

import statistics

import matplotlib as mpl
from matplotlib.figure import Figure

from harness import RESULTS, ROOT, ratios

SIZES = {"small": "1.5 MB", "medium": "12 MB", "large": "87 MB"}
# Each group has a title, the other reader, and bars of a name, a result's label and our reader.
GROUPS = [
    ("One matrix, against TensorStore", "TensorStore", [(n, f"fock {s}", "shardfs") for s, n in SIZES.items()]),
    (
        "The same through the page cache, as before Linux 6.6",
        "TensorStore",
        [(n, f"fock {s}", "--page-cache") for s, n in SIZES.items()],
    ),
    (
        "Batches in float32, against TensorStore from threads",
        "TensorStore from threads",
        [(n, f"feed {s}", "mount") for s, n in SIZES.items()],
    ),
    (
        "QH9 to padded blocks, against SQLite and NumPy",
        "SQLite and NumPy",
        [("32 molecules", "QH9 to blocks", "shardfs")],
    ),
    (
        "rsync, against squashfuse",
        "squashfuse",
        [("tiny calculations", "walk rsync", "shardfs"), ("usual ones", "copy rsync", "shardfs")],
    ),
]


def draw() -> None:
    """Draw the plot, if this run has measured all that it shows. A line spans the rounds."""
    if any(label not in RESULTS for _, _, bars in GROUPS for _, label, _ in bars):
        return
    figure = Figure(figsize=(7, 5.6), layout="constrained")
    panels = figure.subplots(len(GROUPS), sharex=True, height_ratios=[len(bars) for _, _, bars in GROUPS])
    for panel, (title, peer, bars) in zip(panels, GROUPS, strict=True):
        for place, (_, label, ours) in enumerate(bars):
            rounds = ratios(RESULTS[label][peer], RESULTS[label][ours])
            median = statistics.median(rounds)
            panel.barh(place, median, color="#2b7bba" if median >= 1 else "#c8553d")
            panel.hlines(place, min(rounds), max(rounds), color="black", linewidth=1)
            panel.text(0.03, place, f"{median:.2f}", color="white", va="center")
        panel.set_yticks(range(len(bars)), [name for name, _, _ in bars])
        panel.set_ylim(len(bars) - 0.5, -0.5)
        panel.set_title(title, loc="left", fontsize=10)
        panel.axvline(1, color="black", linestyle=":", linewidth=1)
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("Speed of shardfs as a multiple of the other's (above 1 is faster)")
    path = ROOT / "docs/speed.svg"
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "shardfs"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    print(f"drew {path}")
