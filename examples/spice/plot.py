"""Plots the ripple of each run in results.csv."""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def main() -> None:
    curves = defaultdict(list)
    with open("results.csv", newline="") as table:
        for row in csv.DictReader(table):
            if row["error"]:
                sys.exit(f"error: a run has no results: {row['error']}")
            volts = np.loadtxt(Path(row["folder"], "wave.txt"), usecols=1)
            curves[row["ohms"]].append((float(row["microfarads"]), np.ptp(volts)))
    figure = Figure(layout="constrained")
    axes = figure.add_subplot()
    for ohms, points in curves.items():
        axes.loglog(*np.transpose(points), marker=".", label=f"{ohms} Ω")
    axes.set(xlabel="capacitor, µF", ylabel="ripple, V peak to peak")
    axes.legend(title="load")
    figure.savefig("ripple.png")
    print("wrote ripple.png")


if __name__ == "__main__":
    main()
