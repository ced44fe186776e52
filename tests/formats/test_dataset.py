import json

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

import beliefmesh as bm
from beliefmesh.formats.dataset import DataLayout, read_dataset
from beliefmesh.formats.series_table import SeriesTable


@pytest.mark.parametrize("name", ["heart_scale", "svmguide1", "a9a.t.gz", "w8a.gz"])
def test_libsvm_equals_scikit_learn(data, name):
    path = data / "classification" / name
    X, y = load_svmlight_file(str(path))
    dataset = read_dataset(path)
    assert dataset.items.shape == X.shape
    assert (dataset.items != X).nnz == 0
    assert (dataset.target == y).all()


def test_libsvm_test_file_takes_the_training_layout(saved):
    train = read_dataset(saved("# c\r\n+1 qid:3 3:2 0:1 # x\r\n\r\n -1\r\n", "train"))
    assert train.items.toarray().tolist() == [[1, 0, 0, 2], [0, 0, 0, 0]]
    assert train.target.tolist() == [1, -1]
    test = read_dataset(saved("1:5\n2:6\n", "test"), like=train.layout)
    assert (test.items.toarray().tolist(), test.target) == ([[0, 5, 0, 0], [0, 0, 6, 0]], None)
    assert read_dataset(saved("1 6:1\n", "wide"), like=train.layout).items.shape == (1, 7)


@pytest.mark.parametrize(
    "line", ["1 2:x", "1 2:", "1 2:nan", "nan 1:1", "1 2:1 2:3", "1 -1:4", "1 9999999999:1", "2:1"]
)
def test_libsvm_faults_name_the_line(saved, line):
    with pytest.raises(bm.FormatError, match="line 3"):
        read_dataset(saved(f"1 1:1\n\n{line}\n-1 1:2\n", "bad.libsvm"))


def test_shared_tables(data):
    letter = read_dataset(data / "classification" / "letter-recognition.data.gz")
    assert (letter.items.shape, len(set(letter.target))) == ((20_000, 16), 26)
    path = data / "regression" / "concrete.csv.gz"
    concrete = read_dataset(path, regression=True)
    assert (np.column_stack(concrete[:2]) == np.loadtxt(path, delimiter=",")).all()
    co2 = read_dataset(data / "regression" / "co2.csv", regression=True, missing_targets=True)
    assert np.isnan(co2.target).sum() == 59
    assert co2.items[0, 0] == pytest.approx(1958 + 87 / 365, abs=0.005)


def test_shared_strings_and_graphs(data):
    spam = read_dataset(data / "structured" / "sms_spam.tsv")
    assert (len(spam.items), (spam.target == "spam").sum()) == (5574, 747)
    dna = read_dataset(data / "structured" / "CTCF.test.fasta.gz")
    assert (set(map(len, dna.items)), set(dna.target)) == ({100}, {0, 1})
    mutag = read_dataset(data / "structured" / "MUTAG")
    assert (len(mutag.items), (mutag.target == 1).sum()) == (188, 125)
    assert sum(len(graph.labels) for graph in mutag.items) == 3371
    assert sum(len(graph.edges) for graph in mutag.items) == 7442
    assert all(graph.edges.max() == len(graph.labels) - 1 for graph in mutag.items)


def test_test_columns_are_matched_by_name_or_place(saved):
    train = read_dataset(saved(",a,Label,b\n0,1.5,cat,2\n1,3,dog,4\n"))
    assert (train.items.tolist(), train.target.tolist()) == ([[1.5, 2], [3, 4]], ["cat", "dog"])
    like = DataLayout(**json.loads(json.dumps(train.layout._asdict())))
    for content in ["B;note;A\n6;hello;5\n", "5,6\n", "7,5,cat,6\n"]:
        assert read_dataset(saved(content), like=like).items.tolist() == [[5, 6]]
    with pytest.raises(bm.FormatError, match="no column 'b'"):
        read_dataset(saved("a,c\n1,2\n"), like=like)
    with pytest.raises(bm.FormatError, match="has 5 columns"):
        read_dataset(saved("1,2,3,4,5\n"), like=like)


@pytest.mark.parametrize(
    ("target", "expected"), [(None, 3), ("first", 1), ("2", 2), (1, 2), ("B", 2), ("-1", 3)]
)
def test_choice_of_target(saved, target, expected):
    assert read_dataset(saved("a,b,c\n1,2,3\n"), target).target.tolist() == [expected]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", 'text,label\n"say ""hi""",a\nbye,b\n'),
        ("t.tsv", 'label\ttext\na\t"say ""hi"""\nb\tbye\n'),
        ("t.txt", 'My corpus\t\n\t\na\tsay "hi"\n\nb\tbye'),
    ],
)
def test_labelled_text(saved, name, content):
    dataset = read_dataset(saved(content, name))
    assert (dataset.items.tolist(), dataset.target.tolist()) == (['say "hi"', "bye"], ["a", "b"])


@pytest.mark.parametrize("line", ["{label}\t{text}", "{text}\t{label}", "{label};{text}", "{label},{text}"])
def test_labelled_text_in_any_layout(saved, line):
    texts, labels = ["see you", "win now", "on my way", "ok"], ["ham", "spam", "ham", "ham"]
    content = "\n".join(
        line.format(label=label, text=text) for text, label in zip(texts, labels, strict=True)
    )
    dataset = read_dataset(saved(content, "t.txt"))
    assert (dataset.items.tolist(), dataset.target.tolist()) == (texts, labels)


@pytest.mark.parametrize(
    ("content", "cause"), [("date,v\n45352,1\n", "day number"), ("x,v\n1,1\n2,2\n3,1\nTotal,4\n", "totals")]
)
def test_spreadsheet_leftovers_are_refused(saved, content, cause):
    with pytest.raises(bm.FormatError, match=cause):
        read_dataset(saved(content))


def test_fasta_joins_lines_and_keeps_empty_sequences(saved):
    dataset = read_dataset(saved("; note\n>one a\nAC GT\r\nTT\n>two\n", "s.fa"))
    assert (dataset.items.tolist(), dataset.target.tolist()) == (["ACGTTT", ""], ["one a", "two"])


def test_npy(tmp_path):
    path, matrix = tmp_path / "x.npy", np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))
    np.save(path, matrix)
    assert (read_dataset(path, labelled=False).items == matrix).all()
    assert read_dataset(path).target.tolist() == [2, 5]
    path.write_bytes(path.read_bytes().replace(b"(2, 3), }        ", b"(2000000000, 3),}"))
    with pytest.raises(bm.FormatError, match="truncated"):
        read_dataset(path)
    np.save(path, np.array([{"a": 1}]))
    with pytest.raises(bm.FormatError, match="Expected rows of numbers"):
        read_dataset(path)


def test_tu_faults(saved, tmp_path):
    saved("1\n1\n2\n", "G_graph_indicator.txt")
    saved("1, 2\n2, 3\n", "G_A.txt")
    with pytest.raises(bm.FormatError, match=r"G_A.txt, line 2: .*two different graphs"):
        read_dataset(tmp_path)


def test_an_empty_column_at_an_edge_never_moves_the_target(saved):
    trailing, leading = saved("1,2,3,\n4,5,6,\n", "trailing.csv"), saved(",1,2,3\n,4,5,6\n", "leading.csv")
    for path, target in (
        (trailing, None),
        (trailing, "last"),
        (trailing, -2),
        (leading, "first"),
        (leading, "2"),
    ):
        with pytest.raises(bm.FormatError, match=r"line 1: Every row (ends|starts) with a separator"):
            read_dataset(path, target)
    for path, target in ((trailing, "3"), (leading, None), (saved("a,b,c,\n1,2,3,\n4,5,6,\n"), None)):
        assert read_dataset(path, target).target.tolist() == [3, 6]
    assert read_dataset(saved("x,1,2,\ny,3,4,\n")).target.tolist() == ["x", "y"]
    assert read_dataset(trailing, labelled=False).items.shape == (2, 3)


def test_a_test_file_may_leave_its_targets_empty_but_not_a_feature(saved):
    training, test = saved("1,2,3,4\n5,6,7,8\n", "train.csv"), saved("1,2,3,\n", "test.csv")
    assert read_dataset(test, like=read_dataset(training).layout).items.tolist() == [[1, 2, 3]]
    with pytest.raises(bm.FormatError, match="ends with a separator"):
        read_dataset(test, like=read_dataset(training, "first").layout)


@pytest.mark.parametrize("typed", ["Frost", "frost.", "\uff46rost", "fro\u200bst"])
def test_two_spellings_of_a_class_are_refused(saved, typed):
    with pytest.raises(bm.FormatError, match=r"line 4: In column 'kind'.* and 'frost' look alike"):
        read_dataset(saved(f"x,z,kind\n1,1,frost\n2,2,amber\n3,3,{typed}\n4,4,frost\n"))
    with pytest.raises(bm.FormatError, match=r"In item 2: .* look alike"):
        read_dataset(saved(f">frost\nACGT\n>{typed}\nACCT\n", "t.fasta"))


def test_classes_that_only_seem_to_be_misspelt(saved):
    assert (
        read_dataset(saved("1,1,Zo\xeb\n2,2,Zoe\u0308\n3,3,A+\n4,4,A-\n")).target.tolist()[:2] == ["Zoë"] * 2
    )
    with pytest.warns(UserWarning, match="count as two classes"):
        assert read_dataset(saved("1,1,Aa\n2,2,aa\n")).target.tolist() == ["Aa", "aa"]


def test_columns_of_text_that_cannot_be_features(saved):
    with pytest.raises(bm.FormatError, match="--ignore 'kind'"):
        read_dataset(saved("x,kind,note\n1,a,checked\n2,b,new\n"))
    with pytest.raises(bm.FormatError, match="a header, but no rows"):
        read_dataset(saved("length,width,kind\n"))
    with pytest.raises(bm.FormatError, match="could be column 'x' or 'price'"):
        read_dataset(saved("x,price,note\n1,2,checked\n2,,new\n"), regression=True, missing_targets=True)


PLANS = "age,plan,member,churn\n" + "1,pro,TRUE,no\n2,basic,FALSE,yes\n3,plus,TRUE,no\n" * 2


def test_categories_are_coded_as_in_training(saved):
    train = read_dataset(saved(PLANS))
    assert train.layout.feature_names == ["age", "plan=basic", "plan=plus", "plan=pro", "member=TRUE"]
    assert train.items[:2].tolist() == [[1, 0, 0, 1, 1], [2, 1, 0, 0, 0]]
    layout = DataLayout(**json.loads(json.dumps(train.layout._asdict())))
    for content in ("member,plan,age\nFalse,Plus,7\n", "7,plus,FALSE\n", "7,plus,FALSE,no\n"):
        assert read_dataset(saved(content), like=layout).items.tolist() == [[7, 0, 1, 0, 0]]
    with pytest.warns(UserWarning, match="line 2.*never saw 'gold'"):
        unseen = read_dataset(saved("age,plan,member\n7,gold,TRUE\n"), like=layout)
    assert unseen.items.tolist() == [[7, 1 / 3, 1 / 3, 1 / 3, 1]]
    assert read_dataset(saved(PLANS), ignore=["plan"]).layout.names == ["age", "member"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLANS + "4,,TRUE,no\n", "line 8.*'plan'.*missing"),
        (PLANS + "4,Pro,TRUE,no\n5,pro,TRUE,no\n", "line 8.*look alike"),
        ("plan,age,churn\n" + "pro,1,0\nplus,2,1\n" * 2, "could be column 'plan' or 'churn'"),
        ("mass,age,y\n" + "".join(f"{n % 11} kg,1,a\n" for n in range(44)), "'0 kg' is not a number"),
        ("cap,odour,kind\n" + "flat,mild,a\nbell,foul,b\n" * 4, "may be a header"),
    ],
)
def test_doubtful_categories_are_refused(saved, content, message):
    with pytest.raises(bm.FormatError, match=message):
        read_dataset(saved(content))


def test_remarks_and_dates_are_not_taken_for_the_target(saved):
    layout = read_dataset(saved("x,kind,note\n1,a,checked\n2,b,checked\n3,b,checked\n")).layout
    assert (layout.names, layout.target_name) == (["x"], "kind")
    assert read_dataset(saved("sales,when\n1,2020-01-01\n2,2020-02-01\n"), regression=True).target[1] == 2


def test_accents_are_encoded_one_way(saved):
    for content, name in (
        ("a\tcafe\u0301 noir\nb\ttea\n", "t.txt"),
        ("label,text\na,cafe\u0301 noir\n", "t.csv"),
    ):
        assert read_dataset(saved(content, name)).items[0] == "caf\xe9 noir"


def test_identifiers_are_not_features(saved):
    path = saved("PassengerId,shop_id,acid,y\n1,5,1,a\n2,5,2,a\n3,6,3,b\n")
    with pytest.warns(UserWarning, match="'PassengerId' only identifies"):
        assert read_dataset(path).layout.names == ["shop_id", "acid"]
    assert read_dataset(path, columns=["PassengerId"]).items.tolist() == [[1], [2], [3]]


def test_a_tu_folder_whose_edges_were_lost(saved, tmp_path):
    saved("1\n1\n", "G_graph_indicator.txt")
    saved("", "G_A.txt")
    with pytest.raises(bm.FormatError, match=r"G_A.txt.*no rows"):
        read_dataset(tmp_path)


def test_a_row_of_totals_is_no_sequence(saved):
    with pytest.raises(bm.FormatError, match=r"line 4: .*row of totals"):
        SeriesTable(saved("id,step,value\na,0,1\na,1,2\nTotal,1,3\n"))
