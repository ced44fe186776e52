import numpy as np
import pytest
from enumeration import random_graph

import beliefmesh as bm


@pytest.mark.parametrize("task", ["marginals", "map"])
@pytest.mark.parametrize("method", ["bp", "jt"])
def test_arrays_give_what_mappings_do(method, task):
    graph, rows = random_graph(1, factors=6), np.random.default_rng(0).random((7, 3))
    sizes = graph.variables.cardinalities
    soft = {variable: row[:size] for variable, (row, size) in enumerate(zip(rows, sizes, strict=True))}
    some = np.array([5, sizes.argmax(), 0])
    for arrays, mapping in (
        (rows, soft),
        ((some, rows[some]), {variable: soft[variable] for variable in some}),
        (np.array([-1, 0, -1, 0, -1, -1, -1]), {1: 0, 3: 0}),
        ((range(1, 4, 2), [0, 0]), {1: 0, 3: 0}),
    ):
        result, expected = (bm.infer(graph, given, method=method, task=task) for given in (arrays, mapping))
        assert result.log_score == pytest.approx(expected.log_score)
        assert result.log_z == pytest.approx(expected.log_z)


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        (np.ones((3, 3)), r"shape \(3, 2\)"),
        (np.array([0.2, 0.5, 0.1]), "holds float64"),
        (np.array([0, 2, 0]), "Variable 1 has no state 2"),
        (np.array([[1, 1], [1, np.nan], [1, 1]]), "on 1 must be finite"),
        (np.array([[1, 0], [1, 1], [0, 0]]), "on 2 gives every state a likelihood of zero"),
        (([0, 0], np.ones((2, 2))), "0 is observed twice"),
        ((np.array([3]), [0]), "no variable 3"),
        (("rain", "yes"), "use a mapping"),
    ],
)
def test_bad_arrays(evidence, cause):
    graph = bm.FactorGraph()
    graph.add_variables(3)
    with pytest.raises(bm.InputError, match=cause):
        bm.infer(graph, evidence)
