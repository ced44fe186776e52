import pytest

import beliefmesh as bm


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 3 1 0 2", {3: 1, 0: 2}),
        ("1\n2 3 1 0 2\n", {3: 1, 0: 2}),
        ("1 1 0", {1: 0}),
        ("1\n1 1 0", {1: 0}),
        ("0", {}),
        ("1\n0", {}),
        ("", {}),
    ],
)
def test_both_uai_dialects(saved, text, expected):
    assert bm.read_evidence(saved(text, "m.uai.evid")) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e.txt", "\ufeff# seen\r\nCO2 = >=7.5  # high\r\n\r\n'wet grass'=\"01\"\r\nrain=[0.2, 0.8]"),
        ("e.json", '{"CO2": ">=7.5", "wet grass": "01", "rain": [0.2, 0.8], "wind": null}'),
        ("e.csv", 'CO2,>=7.5\nwet grass,01\nrain,"[0.2, 0.8]"\nwind,\n'),
        ("e.csv", "Findings\n\nState;Variable\n>=7.5;CO2\n01;wet grass\n[0.2, 0.8];rain\n"),
    ],
)
def test_named_evidence(saved, name, text):
    assert bm.read_evidence(saved(text, name)) == {"CO2": ">=7.5", "wet grass": "01", "rain": [0.2, 0.8]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("e.evid", "3 0 1 1 1", "3 observations need 6 numbers"),
        ("e.evid", "2\n1 0 1\n1 0 0", "one sample"),
        ("e.evid", "1\n0 -1", "line 2"),
        ("e.txt", "a=x\nb y\n", "line 2: .*NAME=STATE"),
        ("e.txt", "a=x\na=y\n", "line 2: .*twice"),
        ("e.json", '{"a": "x",\n"a" "y"}', "line 2"),
        ("e.json", '{"a": "x", "a": "y"}', "twice"),
        ("e.json", "[" * 100_000, "nested"),
        ("e.csv", "a,b,c\nx,y,z\n", "--cases"),
    ],
    ids=lambda value: value[:20],
)
def test_faults(saved, name, text, message):
    with pytest.raises(bm.FormatError, match=message):
        bm.read_evidence(saved(text, name))
