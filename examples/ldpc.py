"""Error rates of LDPC codes against noise: python examples/ldpc.py [PICTURE] [CODE.alist ...]"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse, special

import beliefmesh as bm

BITS_SENT, EBN0_DB = 2_000_000, np.arange(0.5, 3.1, 0.25)
rng = np.random.default_rng(0)


def random_code(length):
    """Gallager's construction: each bit is in three checks, and each check has six bits."""
    bits = np.concatenate([rng.permutation(length) for _ in range(3)])
    return bm.models.LDPCCode(sparse.coo_array((np.ones(len(bits)), (np.arange(len(bits)) // 6, bits))))


figure = Figure(figsize=(10, 4.4), layout="constrained")
by_bit, by_frame = figure.subplots(1, 2, sharex=True)
by_bit.plot(EBN0_DB, special.erfc(10 ** (EBN0_DB / 20)) / 2, "k--", label="no code")
for code in [bm.read(path) for path in sys.argv[2:]] or map(random_code, (240, 1200, 6000)):
    words = code.encode(rng.integers(2, size=(max(BITS_SENT // code.length, 1), code.dimension)))
    errors = [code.decode(code.transmit(words, level, rng)).bits != words for level in EBN0_DB]
    bit_rates, frame_rates = np.mean(errors, axis=(1, 2)), np.any(errors, axis=2).mean(axis=1)
    print(f"{code}: bit error rates", " ".join(f"{rate:.0e}" for rate in bit_rates))
    for axes, rates in ((by_bit, bit_rates), (by_frame, frame_rates)):
        axes.plot(EBN0_DB, np.where(rates > 0, rates, np.nan), "o-", label=f"{code.length:,} bits")
for axes, title in ((by_bit, "Bit error rate"), (by_frame, "Frame error rate")):
    axes.set(title=title, xlabel="Eb/N0 (dB)", yscale="log")
    axes.grid(alpha=0.3)
by_bit.legend(loc="lower left")
figure.suptitle("A curve ends where no error was seen", fontsize="medium")

picture = sys.argv[1] if len(sys.argv) > 1 else "ldpc.png"
figure.savefig(picture, dpi=110)
print(f"wrote {picture}")
