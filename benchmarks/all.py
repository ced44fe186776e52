"""Every benchmark, one after another: python benchmarks/all.py [AREA]...

Each area runs in its own process, and one that fails, such as for a missing peer, does not stop the rest.
"""

import subprocess
import sys
from pathlib import Path

AREAS = (
    "bp",
    "exact",
    "hard",
    "sampling",
    "structured",
    "series",
    "network",
    "faults",
    "kernels",
    "svm",
    "gp",
    "formats",
)

if __name__ == "__main__":
    failed = []
    for area in sys.argv[1:] or AREAS:
        print(f"\n# {area}", flush=True)
        if subprocess.run([sys.executable, Path(__file__).with_name(f"{area}.py")]).returncode:
            failed.append(area)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
