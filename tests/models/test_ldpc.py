import itertools

import numpy as np
import pytest
from scipy.special import softmax

import beliefmesh as bm

HAMMING = np.array([[1, 1, 0, 1, 1, 0, 0], [1, 0, 1, 1, 0, 1, 0], [0, 1, 1, 1, 0, 0, 1]])
SMALL = "4 2\n2 3\n1 2 1 1\n2 3\n1 0\n1 2\n2 0\n2 0\n1 2 0\n2 3 4\n"


def sent_and_received(code, frames, ebn0_db):
    messages = np.random.default_rng(0).integers(2, size=(frames, code.dimension))
    words = code.encode(messages)
    assert not (code.parity_checks @ words.T % 2).any()
    np.testing.assert_array_equal(words[:, code.message_positions], messages)
    return words, code.transmit(words, ebn0_db, seed=1)


def test_the_dvb_s2_code_decodes_100_frames_at_1_5_db(data):
    code = bm.read(data / "ldpc/DVB-S2_64800x32400.alist.gz")
    words, llrs = sent_and_received(code, 100, 1.5)
    assert code.rate == 0.5
    assert ((llrs < 0) != words).mean() == pytest.approx(0.1173, abs=5e-4)  # Q(√(2 × rate × Eb/N0))
    decoded = code.decode(llrs)
    assert decoded.valid.all()
    np.testing.assert_array_equal(decoded.bits, words)


@pytest.mark.parametrize("name", ["MACKAY_504_1008", "WIMAX_288_576"])
def test_frames_do_not_affect_each_other_and_failures_say_so(data, name, cluster):
    code = bm.read(data / f"ldpc/{name}.alist.gz")
    words, llrs = sent_and_received(code, 40, 1.2)
    decoded = code.decode(llrs)
    assert 0 < decoded.valid.sum() < 40
    np.testing.assert_array_equal(decoded.valid, (decoded.bits == words).all(axis=1))
    np.testing.assert_array_equal(code.decode(llrs[17]).llrs, decoded.llrs[17])
    np.testing.assert_array_equal(code.decode(llrs, cluster=cluster).llrs, decoded.llrs)


def test_the_decoder_and_the_factor_graph_agree_with_enumeration_on_a_tree():
    code, llrs = bm.models.LDPCCode([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]]), np.array([0.4, 0.5, -0.45, 0.9, 0.1])
    words = code.encode(list(itertools.product([0, 1], repeat=3)))
    ones = softmax(-(words @ llrs)) @ words
    np.testing.assert_allclose(bm.infer(code.to_factor_graph(llrs), method="bp").marginals()[:, 1], ones)
    decoded = code.decode(llrs)
    assert not decoded.valid and decoded.iterations == 50  # the likeliest bits need not form a word
    np.testing.assert_allclose(decoded.llrs, np.log((1 - ones) / ones), atol=1e-6)


def test_erasures_known_bits_and_redundant_checks():
    code = bm.models.LDPCCode(np.vstack([HAMMING, HAMMING[0] ^ HAMMING[1], np.zeros(7)]))
    assert code.dimension == 4 and bm.infer(code).log_z == pytest.approx(np.log(16))
    word = code.encode([1, 0, 1, 1])
    llrs = np.where(word, -np.inf, np.inf)
    llrs[:2] = 0
    decoded = code.decode([llrs, np.zeros(7)])
    assert decoded.valid.tolist() == [True, False]
    np.testing.assert_array_equal(decoded.bits[0], word)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda code: code.decode(np.zeros(6)), r"shape \(7,\)"),
        (lambda code: code.decode([0, 0, np.nan, 0, 0, 0, 0]), r"LLR \[2\] is NaN"),
        (lambda code: code.decode(code.encode([1, 0, 0, 0])), "bits, not LLRs"),
        (lambda code: code.decode(np.zeros(7), max_iter=0), "max_iter"),
        (lambda code: code.encode([1, 0, 2, 0]), r"entry \[2\] is 2"),
        (lambda code: bm.models.LDPCCode(2 * HAMMING), "only 0 and 1"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(bm.InputError, match=cause):
        call(bm.models.LDPCCode(HAMMING))


@pytest.mark.parametrize("text", [SMALL, SMALL.replace(" 0", ""), "# a code\r\n" + SMALL.replace(" ", "\t")])
def test_alist_files_with_and_without_padding(text, tmp_path, cli):
    (tmp_path / "code.alist").write_text(text)
    code = bm.read(tmp_path / "code.alist")
    assert code.parity_checks.toarray().tolist() == [[1, 1, 0, 0], [0, 1, 1, 1]]
    bm.write(code, tmp_path / "copy.alist")
    assert (tmp_path / "copy.alist").read_text() == SMALL
    assert cli("convert", tmp_path / "code.alist", tmp_path / "code.uai")[0] == 0
    assert bm.infer(bm.read(tmp_path / "code.uai")).log_z == pytest.approx(np.log(4))
    assert cli("infer", tmp_path / "code.alist", "-e", "0=1")[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2 3 4\n", "", "line 9: The file ends before both lists"),
        ("2 3 4\n", "2 3 4 1\n", "line 10: More numbers follow"),
        ("2 3 4\n", "2 3 5\n", "line 10: Expected the number of a bit.* 1 to 4"),
        ("2 3 4\n", "2 3 3\n", "line 10: Check 2 lists a bit twice"),
        ("2 3 4\n", "1 3 4\n", "line 10: Check 2 lists bit 1, but"),
        ("1 2 1 1", "1 2 1 2", "add up to 6, but the checks' to 5"),
        ("4 2\n", "2000000000 2\n", "ends before the degrees of 2,000,000,000 bits"),
        ("1 2 0", "1 x 0", "line 9: 'x' is not a number"),
    ],
)
def test_bad_alist_files(old, new, cause, tmp_path):
    (tmp_path / "code.alist").write_text(SMALL.replace(old, new))
    with pytest.raises(bm.FormatError, match=cause):
        bm.read(tmp_path / "code.alist")
