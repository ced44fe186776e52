"""The plain record that graph kernels read and graph files are read into."""

from typing import NamedTuple

import numpy as np


class LabelledGraph(NamedTuple):
    """An undirected graph on the nodes 0 to n - 1.

    `labels` holds one integer or string for each node. `edges` is an (m, 2) array of node numbers;
    an edge may be listed once or in both directions.
    """

    labels: np.ndarray
    edges: np.ndarray
