from collections import Counter

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import beliefmesh as bm
from beliefmesh.kernels import AllSubstrings, BagOfCharacters, BagOfWords, Spectrum, SubsetTree

DOCUMENTS = [
    "The cat sat; the CAT ran.",
    "",
    "a b",
    "İstanbul café, naïve_x 42",
    "猫が 好き the",
    "ran ran ran 😀😀",
]


def random_strings(alphabet, count=25, longest=30, seed=0):
    rng = np.random.default_rng(seed)
    return ["", *("".join(rng.choice(list(alphabet), rng.integers(longest))) for _ in range(count))]


def by_counting(features, items):
    counts = [Counter(features(item)) for item in items]
    return np.array([[sum(a[key] * b[key] for key in a) for b in counts] for a in counts], float)


def spectrum_by_counting(strings, k):
    return by_counting(lambda s: [s[i : i + k] for i in range(len(s) - k + 1)], strings)


@pytest.mark.parametrize("alphabet", ["ab", "ACGT", "a \0é猫😀"])
@pytest.mark.parametrize("k", [1, 3, 12, 100])
def test_spectrum_counts_kmers(alphabet, k):
    strings = random_strings(alphabet)
    assert np.array_equal(Spectrum(k)(strings), spectrum_by_counting(strings, k))


def test_bag_of_characters():
    assert BagOfCharacters()(["abca", "aab"]).tolist() == [[6, 5], [5, 5]]


def test_many_strings_equal_a_sparse_product():
    strings = random_strings("AAAACCGT", count=1300, longest=60)
    counts = CountVectorizer(analyzer="char", ngram_range=(4, 4), lowercase=False).fit_transform(strings)
    expected = (counts @ counts.T).toarray()
    assert np.array_equal(Spectrum(4)(strings), expected)
    data = Spectrum(4).prepare(strings)
    assert np.array_equal(Spectrum(4).block(data[[7, 2]], data), expected[[7, 2]])


def test_bag_of_words_equals_scikit_learn():
    counts = CountVectorizer().fit_transform(DOCUMENTS)
    assert np.array_equal(BagOfWords()(DOCUMENTS), (counts @ counts.T).toarray())
    assert BagOfWords(min_length=1, lowercase=False)(["a A a", "a"]).tolist() == [[5, 2], [2, 1]]


@pytest.mark.parametrize("normalize", [False, True])
def test_tfidf_is_frozen_on_the_training_set(data, normalize):
    texts = (data / "structured" / "sms_spam.tsv").read_text(encoding="utf-8").splitlines()
    train, test = texts[:600], texts[600:700]
    peer = TfidfVectorizer(norm="l2" if normalize else None).fit(train)
    expected = (peer.transform(test) @ peer.transform(train).T).toarray()
    kernel = BagOfWords(tfidf=True, normalize=normalize)
    np.testing.assert_allclose(kernel(test, train), expected, rtol=1e-12)
    np.testing.assert_allclose(kernel.fitted(train)(test[:1], train[:3]), expected[:1, :3], rtol=1e-12)


@pytest.mark.parametrize("alphabet", ["a", "ab", "ACGT", "a \0é猫😀"])
@pytest.mark.parametrize(("decay", "least", "most"), [(1.0, 1, None), (0.6, 1, None), (0.3, 3, 6)])
def test_all_substrings_is_a_weighted_sum_of_spectra(alphabet, decay, least, most):
    strings = random_strings(alphabet, count=12)
    expected = sum(decay**k * spectrum_by_counting(strings, k) for k in range(least, (most or 30) + 1))
    kernel = AllSubstrings(decay, least, most)
    np.testing.assert_allclose(kernel(strings), expected, rtol=1e-12)
    np.testing.assert_allclose(kernel.diagonal(kernel.prepare(strings)), expected.diagonal(), rtol=1e-12)


def test_all_substrings_of_long_repeats():
    n = 200_000
    assert AllSubstrings(1.0)(["a" * n])[0, 0] == pytest.approx(n * (n + 1) * (2 * n + 1) / 6, rel=1e-12)


def random_tree(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return str(rng.choice(["x", "A"]))
    return (str(rng.choice(["A", "B"])), *(random_tree(rng, depth - 1) for _ in range(rng.integers(1, 3))))


def bracketed(tree):
    return tree if isinstance(tree, str) else f"({' '.join(map(bracketed, tree))})"


def fragments_at(tree):
    """Every fragment rooted here, with its number of productions."""
    found = [((tree[0],), 1)]
    for child in tree[1:]:
        options = [(child, 0)] if isinstance(child, str) else [((child[0],), 0), *fragments_at(child)]
        found = [((*head, option), size + more) for head, size in found for option, more in options]
    return found


def fragments(tree):
    return [] if isinstance(tree, str) else fragments_at(tree) + [f for c in tree[1:] for f in fragments(c)]


def test_subset_tree_equals_enumerated_fragments():
    rng = np.random.default_rng(1)
    trees = [("A", random_tree(rng, 3), random_tree(rng, 2)) for _ in range(20)]
    counts = [Counter(fragments(tree)) for tree in trees]
    expected = [[sum(0.7 ** key[1] * a[key] * b[key] for key in a) for b in counts] for a in counts]
    np.testing.assert_allclose(SubsetTree(0.7)([bracketed(tree) for tree in trees]), expected, rtol=1e-12)


def test_subset_tree_reads_treebank_layouts_and_deep_trees():
    same = ["(NP (D a) (N cat))", "( (NP\n\t(D a)(N cat)) )", "(NP (D (a)) (N (cat)))"]
    assert (SubsetTree(1.0)(same) == 6).all()
    assert SubsetTree(0.1, normalize=True)(["(A " * 1500 + "x" + ")" * 1500]) == pytest.approx(1)


@pytest.mark.parametrize(
    "kernel",
    [
        Spectrum(3, normalize=True),
        BagOfWords(tfidf=True, normalize=True),
        AllSubstrings(normalize=True),
        SubsetTree(normalize=True),
        Spectrum().normalized(),
    ],
    ids=repr,
)
def test_empty_items_give_zero(kernel):
    np.testing.assert_allclose(kernel(["", "(an example)"]), [[0, 0], [0, 1]])
    assert kernel([""]) == 0


@pytest.mark.parametrize(
    ("kernel", "items", "message"),
    [
        (Spectrum(), ["abc", None], "Row 1 must be a string, not NoneType"),
        (Spectrum(), "abc", "list of strings, not one str"),
        (SubsetTree(), ["(A b)", "(A (B c)"], "Row 1 is not a tree.*never closed"),
        (SubsetTree(), ["(A b))"], "character 5"),
        (SubsetTree(1.0), ["(A " + "(B c)" * 1100 + ")"], "too many fragments"),
    ],
)
def test_bad_items_are_named(kernel, items, message):
    with pytest.raises(bm.InputError, match=message):
        kernel(items)
