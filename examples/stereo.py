"""Depth from a stereo pair, with truncated linear factors: python examples/stereo.py [PICTURE]"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

import beliefmesh as bm

HEIGHT, WIDTH, DISPARITIES, NOISE = 120, 180, 16, 0.08

# A textured floor, a box and a ball. The left eye sees each point shifted by its disparity.
rng = np.random.default_rng(0)
y, x = np.mgrid[:HEIGHT, :WIDTH]
truth = 1 + np.maximum(y - 50, 0) // 10
truth[(abs(x - 55) < 26) & (abs(y - 62) < 30)] = 9
ball = 28**2 - (x - 128) ** 2 - (y - 70) ** 2
truth[ball > 0] = 11 + np.sqrt(ball[ball > 0]) // 7
texture = gaussian_filter(rng.normal(size=(HEIGHT, WIDTH + DISPARITIES)), 0.8)
left = texture[y, x + DISPARITIES - truth] + rng.normal(scale=NOISE, size=truth.shape)
right = texture + rng.normal(scale=NOISE, size=texture.shape)

mismatch = np.stack([left - right[y, x + DISPARITIES - shift] for shift in range(DISPARITIES)], axis=-1)
costs = np.minimum(mismatch**2 / (4 * NOISE**2), 5)
graph = bm.models.grid(-costs, bm.factors.truncated_linear(slope=1.0, truncation=3), log=True)
result = bm.infer(graph, task="map", method=bm.LoopyBP(tol=1e-3, dtype="float32"))
estimates = {
    "Best match alone": costs.argmin(axis=2),
    "Max-product BP": result.assignment.reshape(truth.shape),
}
print(result.status())

figure = Figure(figsize=(9.5, 6), layout="constrained")
view, *maps = figure.subplots(2, 2).ravel()
view.imshow(left, cmap="gray")
view.set(title="Left picture", xticks=[], yticks=[])
for axes, (title, disparities) in zip(maps, {"True disparity": truth, **estimates}.items(), strict=True):
    if title in estimates:
        title += f": {(disparities != truth).mean():.1%} wrong"
        print(title)
    shown = axes.imshow(disparities, vmin=0, vmax=DISPARITIES - 1)
    axes.set(title=title, xticks=[], yticks=[])
figure.colorbar(shown, ax=maps, label="disparity in pixels (larger is nearer)", shrink=0.8)

picture = sys.argv[1] if len(sys.argv) > 1 else "stereo.png"
figure.savefig(picture, dpi=110)
print(f"wrote {picture}")
