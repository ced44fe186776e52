"""Edge lists, labels and priors as people save them."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

import beliefmesh as bm


@pytest.fixture
def label(cli, tmp_path):
    """Runs the command on files with these contents."""

    def call(edges, labels="1 a\n4 b\n", *options, flag="--labels"):
        (tmp_path / "edges.txt.gz").write_bytes(gzip.compress(edges.encode()))
        (tmp_path / "labels.txt").write_text(labels)
        return cli("propagate", tmp_path / "edges.txt.gz", flag, tmp_path / "labels.txt", *options)

    return call


PATH = "1 2\n2 3\n3 4\n"


@pytest.mark.parametrize(
    ("edges", "options"),
    [
        ("# Nodes: 4\n# FromNodeId\tToNodeId\n1\t2\n# more\n2\t3\n\n4\t3\n", []),
        ("\ufeffSource;Target\r\n1;2\r\n2;3\r\n3;4", []),
        (",source,target,when\n0,1,2,5\n1,2,3,6\n2,3,4,9\n", []),
        ("1 2 {}\n2 3 {}\n3 4 {}\n", []),
        ("1.0,2.0\n2.0,3.0\n3.0,4.0\n", []),
        ("1 2\n2e+00 3\n3 4.000E+00\n", []),
        ("1 2 5\n2 3 2\n3 2 3\n3 4 5\n", []),
        ("1 2 -5\n2 3 2\n3 4 7\n", ["--weight", "none"]),
        ("tx,a,b,sum\n7,1,2,3\n8,2,3,3\n9,3,4,3\n", ["--columns", "a,3", "--weight", "sum"]),
    ],
)
def test_edge_lists_as_people_save_them(label, edges, options):
    assert label(edges, "1 a\n4 b\n", *options)[:2] == label(PATH)[:2]


def test_a_first_row_of_words_is_an_edge_only_if_it_joins_the_network(label):
    rows, known = "w,x\nx,y\ny,z\n", "w a\nz b\n"
    status, _, errors = label("owner,pet\n" + rows, known)
    assert status == 2 and "line 1: Is this row a header or an edge?" in errors
    for options in (["--header"], ["--columns", "owner,pet"]):
        assert label("owner,pet\n" + rows, known, *options)[:2] == (0, label(rows, known)[1])
    assert "6 nodes and 4 edges" in label("owner,pet\n" + rows, known, "--no-header")[2]


def test_text_ids_are_taken_as_written(label):
    _, output, errors = label("1 2\n2 2.0\n2.0 NA\nNA na\n", "1 a\n2.0 b\n", "--text-ids")
    assert [row.split(",")[0] for row in output.split()] == ["node", "1", "2", "2.0", "NA", "na"]
    assert "warning" not in errors


@pytest.mark.filterwarnings("default:.*look alike")
def test_ids_that_look_alike_are_pointed_out(label):
    assert "'Ada' and 'ada' look alike" in label("ada ben\nben Ada\n", "ada a\nben b\n")[2]


@pytest.mark.parametrize("labels", ["1,0\n2,NA\n4,1\n", "1,0.0\n2,nan\n3,\n4,1.0\n", "1,0\n3,?\n4,1\n"])
def test_marks_for_a_missing_label_are_no_class(label, labels):
    assert label(PATH, "node,label\n" + labels)[:2] == label(PATH, "1 0\n4 1\n")[:2]


def test_remarks_beside_priors_are_ignored(label):
    plain = label(PATH, "node,a,b\n1,9,1\n4,2,8\n", flag="--priors")
    assert label(PATH, "node,a,b,note\n1,9,1,seen\n4,2,8,\n", flag="--priors") == plain and plain[0] == 0


def test_a_run_killed_while_loading_is_resumed_from_the_start(label, tmp_path):
    (leftover := tmp_path / "state" / "_beliefmesh-scratch-0").mkdir(parents=True)
    assert label(PATH, "1 a\n4 b\n", "--checkpoint", leftover.parent, "--resume")[:2] == label(PATH)[:2]
    assert not leftover.exists()


def test_what_is_left_out_is_counted(label):
    status, output, errors = label(PATH + "2 1\n1 2\n3 3\n", "who,what\n1,a\n4,b\n1,a\n2,\n9,a\nx,c\n")
    assert (status, output) == label(PATH)[:2]
    assert "2 repeats merged, 1 self-loop dropped" in errors and "2 labels for unknown nodes" in errors


def test_output_can_be_read_back_as_priors(label):
    _, output, _ = label(PATH)
    status, again, _ = label(PATH, output, "--homophily", 0.5, flag="--priors")
    assert status == 0
    pd.testing.assert_frame_equal(*(pd.read_csv(io.StringIO(text)) for text in (output, again)), atol=1e-6)


@pytest.mark.parametrize(
    "matrix",
    [
        "1 2\n2 5\n",
        "b,a\n5,2\n2,1\n",
        ",b,a\na,2,1\nb,5,2\n",
        "a 1 2\nb 2 5\n",
        "X,A,B\na,1,2\nb,2,5\n",
        "note,b,a,class\nseen,2,1,a\nseen,5,2,b\n",
    ],
)
def test_compatibility_files(label, tmp_path, matrix):
    (tmp_path / "matrix.txt").write_text(matrix)
    _, output, _ = label(PATH, "1 a\n4 b\n", "--compatibility", tmp_path / "matrix.txt")
    expected = bm.propagate([(1, 2), (2, 3), (3, 4)], {1: "a", 4: "b"}, compatibility=[[1, 2], [2, 5]])
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(output))[["p_a", "p_b"]], expected.probabilities, atol=1e-6
    )


def test_a_class_may_appear_only_in_the_matrix(label, tmp_path):
    (tmp_path / "matrix.txt").write_text("0,1,2\n1,1,9\n1,1,9\n9,9,1\n")
    _, output, _ = label("1 2\n2 4\n", "1 0\n4 1\n", "--compatibility", tmp_path / "matrix.txt")
    assert pd.read_csv(io.StringIO(output))["label"].tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    ("edges", "labels", "message"),
    [
        ("# note\n1 2\n2 3\n3\n3 4\n", "1 a\n4 b\n", "edges.txt.gz, line 4: "),
        ("1,2\n2,3\n3,\n3,4\n", "1 a\n4 b\n", "edges.txt.gz, line 3: In column 2: The node's id is missing"),
        ("1 2 1\n2 3 1\n3 4 x\n", "1 a\n4 b\n", "edges.txt.gz, line 3: In column 3: 'x' is not a number"),
        ("1 2 1\n2 3 -1\n", "1 a\n4 b\n", "edges.txt.gz, line 2: In column 3: A weight must be"),
        ("a,b,c\n1,2,3\n", "1 a\n4 b\n", "Name them with --columns"),
        (PATH + "4 x\n", "1 a\n4 b\n", "line 4: In column 2: The ids are numbers, but 'x' is not"),
        (PATH + "4 NA\n1 NA\n", "1 a\n4 b\n", "line 4: In column 2: The ids are numbers, but 'NA'"),
        ("1,1.23457E+18\n4,1.23457E+18\n", "1 a\n4 b\n", "line 1: In column 2: The id 1.23457E+18 has been"),
        (("from,to\n" + "x,z\n" * 300) * 2, "x a\nz b\n", "line 302: This row repeats the header"),
        ("x knows y\ny knows z\n", "x a\nz b\n", "Which two of these columns"),
        ("1 2 {'weight': 3}\n2 4 {'weight': 1}\n", "1 a\n4 b\n", "inside dictionaries"),
        (PATH, "1 a\n2 NA\n4 b\n", "line 2: In column 2: Is 'NA' a class"),
        ("1\n2\n", "1 a\n4 b\n", "only one column"),
        ("source,target\n", "1 a\n4 b\n", "no edges"),
        (PATH, "1 a\n4 b\n1 b\n", "labels.txt, line 3: Node '1' is listed twice"),
        (PATH, "1 fraud\n2 Fraud\n4 b\n", "Are 'Fraud' and 'fraud' one class?"),
        (PATH, "1 0.2 0.8\n4 0.6 0.4\n", "--priors"),
        (PATH, "a 1\nb 4\n", "such as 'a', and the edges such as 1"),
        (PATH, "".join(f"1 c{n}\n" for n in range(1001)), "the limit is 1,000"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_files_name_the_place(label, edges, labels, message):
    status, output, errors = label(edges, labels)
    assert (status, output) == (2, "") and message in errors
