"""Forecast the carbon dioxide at Mauna Loa, from Keeling and Whorf's weekly record.

    python examples/co2.py co2.csv [co2.png]

The file has the columns date and co2, and may have gaps. The last ten years are held out, to check the
forecast and its error bars.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import beliefmesh as bm
from beliefmesh.formats.dataset import read_dataset
from beliefmesh.kernels import RBF, Periodic, RationalQuadratic

if len(sys.argv) not in (2, 3):
    sys.exit(__doc__)
picture = sys.argv[2] if len(sys.argv) == 3 else "co2.png"
years, ppm, _ = read_dataset(sys.argv[1], regression=True, missing_targets=True)
cut = years.max() - 10
past, held_out = years[:, 0] <= cut, (years[:, 0] > cut) & ~np.isnan(ppm)

# After Rasmussen and Williams, section 5.4.3. Dates count in years, and the noise is added by the fit.
trend = 2500 * RBF(50.0)
seasons = 4 * RBF(100.0) * Periodic(period=1, period_bounds="fixed")
irregularities = 0.25 * RationalQuadratic(1.0)
weather = 0.04 * RBF(0.1)
model = bm.GPRegressor(trend + seasons + irregularities + weather).fit(years[past], ppm[past])

mean, deviation = model.predict(years[held_out], return_std=True)
errors = mean - ppm[held_out]
print(f"Learned on {model.n_learning_rows_:,} weeks, and skipped {model.n_skipped_} without a value.")
print(f"Kernel: {model.kernel_}")
print(f"Ten-year forecast: RMSE {np.sqrt(np.mean(errors**2)):.2f} ppm", end=", ")
print(f"{np.mean(abs(errors) <= 1.96 * deviation):.0%} of the weeks inside the 95% band")

ahead = np.linspace(cut, cut + 20, 1000)
mean, deviation = model.predict(ahead[:, None], return_std=True)
figure = Figure(figsize=(10, 5), layout="constrained")
axes = figure.subplots()
axes.fill_between(ahead, mean - 1.96 * deviation, mean + 1.96 * deviation, alpha=0.25, lw=0, label="95% band")
axes.plot(ahead, mean, lw=1, label="forecast")
axes.plot(years[past], ppm[past], ".", ms=2, color="black", label="fitted")
axes.plot(years[held_out], ppm[held_out], ".", ms=2, color="tab:red", label="held out")
axes.set(xlabel="year", ylabel="CO₂, ppm", title="Carbon dioxide at Mauna Loa")
axes.legend(markerscale=4)
figure.savefig(picture, dpi=120)
print(f"Drew {picture}.")
