"""Damaged files give a result or one of our errors, and never anything else."""

import gzip
import io
import os
import random
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import beliefmesh as bm
from beliefmesh.formats import bif
from beliefmesh.formats.bif_plain import read_plain
from beliefmesh.formats.dataset import read_dataset

SPRINKLER = Path(__file__).parents[2] / "examples" / "sprinkler.bif"
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
SPLINTERS = [
    *(bytes([byte]) for byte in b"{}()[]<>;,|=:\"'#%/\\\n\r\t \0\xff-.0"),
    *b"/* // nan inf -1 1e999 0.5 4000000 99999999999999999999 table default & <!-- 1_0".split(),
    *(text.encode() for text in "²٣é\ufdd0\ufeff\xa0\u2028"),
    b"9" * 5000,
]

pytestmark = pytest.mark.filterwarnings("error")


def damaged(content, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(content) + 1)
        stop = start + rng.choice([0, 0, 1, 1, 3, 30, len(content)])
        if rng.random() < 0.4 and (words := list(re.finditer(rb"[\w.]+", content))):
            start, stop = rng.choice(words).span()
        elsewhere = content[(at := rng.randrange(len(content) + 1)) : at + rng.randrange(40)]
        content = content[:start] + rng.choice([b"", elsewhere, *rng.sample(SPLINTERS, 3)]) + content[stop:]
    return content


def fuzz(path, content, read):
    path.write_bytes(content)
    read(path)
    rng = random.Random(path.name)
    for _ in range(ROUNDS):
        path.write_bytes(damaged(content, rng))
        with suppress(bm.BeliefMeshError):
            read(path)


def saved_by(save, value):
    file = io.BytesIO()
    save(value, file)
    return file.getvalue()


@pytest.mark.parametrize("suffix", ["uai", "fg", "bif", "xmlbif", "net", "uai.gz"])
def test_models(tmp_path, suffix):
    path = tmp_path / f"m.{suffix}"
    bm.write(bm.read(SPRINKLER), path)
    fuzz(path, path.read_bytes(), lambda path: bm.read(path).freeze())


def test_the_bif_short_cut_agrees_with_the_full_reader(tmp_path):
    text, rng, accepted = "".join(bif.lines(bm.read(SPRINKLER))).encode(), random.Random(0), 0
    for round in range(10 * ROUNDS):
        changed = damaged(text, rng) if round else text
        if quick := read_plain(changed.decode(errors="replace")):
            (tmp_path / "m.bif").write_bytes(b"// not plain\n" + changed)
            assert list(bif.lines(quick)) == list(bif.lines(bm.read(tmp_path / "m.bif")))
            accepted += 1
    assert accepted > 10


EVIDENCE = {
    "e.evid": b"1\n2 0 1 3 0\n",
    "e.txt": b'a=b # c\n"d e" = [0.1, 0.9]\n',
    "e.json": b'{"a": "b", "c": [0.1, 0.9], "d": 1}',
    "e.csv": b"variable,state\na,b\nc,d\n",
}
DATA = {
    "d.csv": b'Title\n\nday,x,"y z",label\n2024-01-05,1.5,2,a\n2024-02-15,-3e2,4,"b, c"\n2024-03-01,0,1,a\n',
    "semicolons.csv": b"x;day;y\r\n1,5;05.01.2024 10:30;1.234,5\r\n2;3 Feb 2024;7\r\n",
    "spaces.txt": b"# c\n1 2  3\n4\t5 6\n7 8 9\n",
    "d.csv.gz": gzip.compress(b"1,2\n3,4\n", mtime=0),
    "d.libsvm": b"+1 1:0.5 7:2 # c\n-1 qid:2 2:1e-3\n1\n",
    "d.fasta": b">1\nACGT\nAC\n>0\nTT\n",
    "d.tsv": b'ham\tsee "you" soon\nspam\twin now\n',
    "d.npy": saved_by(lambda array, file: np.save(file, array), np.eye(3)),
    "d.parquet": saved_by(pyarrow.parquet.write_table, pa.table({"x": [1.5, 2.0], "label": ["a", "b"]})),
}


@pytest.mark.parametrize("name", EVIDENCE)
def test_evidence(tmp_path, name):
    fuzz(tmp_path / name, EVIDENCE[name], bm.read_evidence)


@pytest.mark.parametrize("name", DATA)
def test_data_sets(tmp_path, name):
    fuzz(tmp_path / name, DATA[name], read_dataset)


@pytest.mark.parametrize("part", ["A", "graph_indicator", "node_labels"])
def test_graph_folders(tmp_path, part):
    parts = {"A": b"1, 2\n2, 1\n3, 4\n", "graph_indicator": b"1\n1\n2\n2\n", "node_labels": b"0\n1\n0\n2\n"}
    for name, content in parts.items():
        (tmp_path / f"G_{name}.txt").write_bytes(content)
    fuzz(tmp_path / f"G_{part}.txt", parts[part], lambda _: read_dataset(tmp_path))
