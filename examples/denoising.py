"""Restore a noisy picture with a Potts model: python examples/denoising.py [PICTURE]"""

import sys

import numpy as np
from matplotlib.figure import Figure

import beliefmesh as bm

SHADES, NOISE = 5, 1.0

y, x = np.mgrid[:160, :240]
clean = np.where(y > 110 + 12 * np.sin(x / 22), 1, 3)
clean[np.hypot(x - 190, y - 38) < 22] = 4
clean[(abs(x - 80) < 32) & (abs(y - 98) < 26)] = 2
clean[(y <= 72) & (y > 40 + 0.75 * abs(x - 80))] = 0
clean[(abs(x - 90) < 7) & (abs(y - 109) < 15)] = 0
noisy = clean + np.random.default_rng(0).normal(scale=NOISE, size=clean.shape)

log_likelihoods = -0.5 * ((noisy[..., None] - np.arange(SHADES)) / NOISE) ** 2
graph = bm.models.grid(log_likelihoods, bm.factors.potts(1.5), log=True)
result = bm.infer(graph, method=bm.LoopyBP(tol=1e-3, damping=0.2))
restored = result.assignment.reshape(clean.shape)
doubt = 1 - result.marginals().max(axis=1).reshape(clean.shape)
wrong_before, wrong_after = (log_likelihoods.argmax(axis=2) != clean).mean(), (restored != clean).mean()
print(result.status())
print(f"wrong pixels: {wrong_before:.1%} before, {wrong_after:.1%} after")

figure = Figure(figsize=(9, 6.2), layout="constrained")
panels = figure.subplots(2, 2).ravel()
titles = ("Original", f"Noisy: {wrong_before:.0%} wrong", f"Restored: {wrong_after:.1%} wrong")
for axes, image, title in zip(panels, (clean, noisy, restored), titles, strict=False):
    axes.imshow(image, cmap="gray", vmin=-0.5, vmax=SHADES - 0.5)
    axes.set(title=title, xticks=[], yticks=[])
panels[3].set(title="Chance that a restored pixel is wrong, by BP", xticks=[], yticks=[])
figure.colorbar(panels[3].imshow(doubt, cmap="magma", vmin=0), shrink=0.8)

picture = sys.argv[1] if len(sys.argv) > 1 else "denoising.png"
figure.savefig(picture, dpi=110)
print(f"wrote {picture}")
