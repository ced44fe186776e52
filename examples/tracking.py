"""Track a moving target from noisy fixes, through a gap in them: python examples/tracking.py [PICTURE]"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

import beliefmesh as bm

STEPS, AHEAD, GAP = 120, 12, slice(55, 75)
RADIUS_95 = 2.448  # standard deviations that hold 95% of a two-dimensional Gaussian

model = bm.read_series(Path(__file__).with_suffix(".json"))  # the state is a position and a velocity
states, fixes = model.sample(STEPS + AHEAD, seed=4)
truth, fixes = states[:, :2], fixes[:STEPS]
fixes[GAP] = np.nan

filtered, smoothed = model.filter(fixes), model.smooth(fixes)
forecast = model.forecast(fixes, AHEAD, states=True)
estimates = {"fixes": fixes, "filtered": filtered.mean[:, :2], "smoothed": smoothed.mean[:, :2]}
errors = {name: np.linalg.norm(path - truth[:STEPS], axis=1) for name, path in estimates.items()}
for name, distances in errors.items():
    print(f"{name:<9} mean error outside the gap {np.delete(distances, GAP).mean():.2f}")


def draw_regions(axes, gaussians, colour):
    for mean, covariance in zip(gaussians.mean[2::3, :2], gaussians.covariance[2::3, :2, :2], strict=True):
        variances, directions = np.linalg.eigh(covariance)
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        axes.add_patch(
            Ellipse(mean, *2 * RADIUS_95 * np.sqrt(variances), angle=angle, color=colour, alpha=0.12)
        )


figure = Figure(figsize=(11, 4.8), layout="constrained")
plane, timeline = figure.subplots(1, 2, width_ratios=(3, 2))
plane.plot(*truth.T, "k--", linewidth=1, label="true path")
plane.plot(*fixes.T, ".", color="0.55", markersize=4, label="fixes")
for name, gaussians, colour in (("smoothed", smoothed, "C0"), ("forecast", forecast, "C2")):
    plane.plot(*gaussians.mean[:, :2].T, color=colour, label=f"{name}, with 95% regions")
    draw_regions(plane, gaussians, colour)
plane.set(title="The path", xlabel="east", ylabel="north")
plane.set_aspect("equal", adjustable="datalim")
plane.legend()
timeline.axvspan(GAP.start, GAP.stop - 1, color="0.92", label="no fixes")
for name, colour in (("filtered", "C1"), ("smoothed", "C0")):
    timeline.plot(errors[name], color=colour, label=name)
timeline.set(title="Distance from the true path", xlabel="step", ylim=(0, None))
timeline.legend()

picture = sys.argv[1] if len(sys.argv) > 1 else "tracking.png"
figure.savefig(picture, dpi=110)
print(f"wrote {picture}")
