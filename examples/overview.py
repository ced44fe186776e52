"""Draw the picture at the top of the README.

python examples/overview.py [overview.png]
"""

import io
import sys

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import make_moons

import beliefmesh as bm

picture = sys.argv[1] if len(sys.argv) > 1 else "overview.png"
random = np.random.default_rng(3)
figure = Figure((12, 3.7), dpi=110, layout="constrained")
left, middle, right = figure.subplots(1, 3, width_ratios=(0.8, 1, 1))

# Each pixel of a flower is seen through noise, and tends to agree with its neighbours.
side = 160
up, across = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
radius = np.hypot(across, up)
flower = (radius > 0.17) & (radius < 0.66 + 0.24 * np.cos(6 * np.arctan2(across, up)))
seen = np.where(flower, 0.3, -0.3) + random.normal(0, 0.5, flower.shape)
graph = bm.FactorGraph()
pixels = graph.add_variables(side * side).reshape(side, side)
graph.add_factors(pixels.reshape(-1, 1), np.outer(seen, [0, 1.5]), log=True)
for first, second in ((pixels[:, :-1], pixels[:, 1:]), (pixels[:-1], pixels[1:])):
    graph.add_factors(np.column_stack([first.ravel(), second.ravel()]), 0.7 * np.eye(2), log=True)
bm.plots.grid(bm.infer(graph, method="bp"), ax=left)

X, y = make_moons(160, noise=0.2, random_state=0)
bm.plots.svm(bm.SVC(C=10, gamma=1).fit(X, y), X, y, ax=middle)

x = np.append(random.uniform(0, 4.2, 22), random.uniform(6.8, 10, 16))[:, None]
t = np.sin(1.4 * x[:, 0]) + 0.15 * x[:, 0] + random.normal(0, 0.12, len(x))
bm.plots.gp(bm.GPRegressor().fit(x, t), x, t, limits=(-0.5, 11.5), ax=right)

titles = ("Belief propagation", "Support vector machine", "Gaussian process")
for axes, title in zip((left, middle, right), titles, strict=True):
    for small_print in [*axes.texts, *axes.child_axes, *filter(None, [axes.get_legend()])]:
        small_print.set_visible(False)
    axes.set_axis_off()
    axes.set_aspect("auto")
    axes.set_title(title, loc="left", fontsize=14, color="#333333")
figure.savefig(drawn := io.BytesIO())
Image.open(drawn).convert("RGB").quantize(160, dither=Image.Dither.NONE).save(picture, optimize=True)
print(f"Drew {picture}.")
