"""Gram matrices, kernel ridge and kernel PCA against their peers.

python benchmarks/kernels.py [vectors|strings|graphs|learners|cluster]...
"""

import sys
from functools import partial

import numpy as np
from harness import SHARED_DATA, PeakMemory, Table, best_seconds, load_grakel

import beliefmesh as bm
from beliefmesh import kernels
from beliefmesh.formats.dataset import read_dataset

STRUCTURED = SHARED_DATA / "structured"


def normal(rows, features):
    return np.random.default_rng(0).normal(size=(rows, features))


def gpytorch_matrix(name, lengthscale, X):
    import gpytorch
    import torch

    kernel = (gpytorch.kernels.RBFKernel() if name == "RBF" else gpytorch.kernels.MaternKernel(2.5)).double()
    kernel.lengthscale = torch.tensor(lengthscale, dtype=torch.float64)
    with torch.no_grad():
        return kernel(torch.from_numpy(X)).to_dense()


def vectors():
    from sklearn.gaussian_process.kernels import Matern
    from sklearn.metrics.pairwise import rbf_kernel

    table = Table(
        "Dense float64 matrix, s",
        ["Kernel", "Rows", "Features", "Ours", "scikit-learn", "GPyTorch", "Speed-up"],
    )
    for rows, features in (10_000, 20), (10_000, 200), (1000, 20), (100, 20):
        X, scale, repeats = normal(rows, features), features**0.5, 2 if rows > 1000 else 20
        for name, kernel, peer in (
            ("RBF", kernels.RBF(scale), partial(rbf_kernel, gamma=0.5 / features)),
            ("Matérn-5/2", kernels.Matern(scale, 2.5), Matern(scale, nu=2.5)),
        ):
            ours = best_seconds(partial(kernel, X), 2 * repeats)
            peers = [
                best_seconds(partial(f, X), repeats, False)
                for f in (peer, partial(gpytorch_matrix, name, scale))
            ]
            table.row(name, rows, features, ours, *peers, min(peers) / ours)


def counted_product(vectorizer, texts):
    counts = vectorizer.fit_transform(texts)
    return (counts @ counts.T).toarray()


def compare(table, label, ours, peer, items):
    np.testing.assert_allclose(ours(items), peer(), rtol=1e-10, atol=1e-12)
    seconds = best_seconds(partial(ours, items), 5, False), best_seconds(peer, 2, False)
    table.row(label, ours, len(items), *seconds, seconds[1] / seconds[0])


def strings():
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

    table = Table("Strings, s", ["Data", "Kernel", "Items", "Ours", "scikit-learn", "Speed-up"])
    kmers = partial(CountVectorizer, analyzer="char", lowercase=False)
    for name, kernel, vectorizer in (
        ("CTCF.train.fasta.gz", kernels.Spectrum(5), kmers(ngram_range=(5, 5))),
        ("CTCF.train.fasta.gz", kernels.Spectrum(8), kmers(ngram_range=(8, 8))),
        ("scop_1.1.train.fasta.gz", kernels.Spectrum(3), kmers(ngram_range=(3, 3))),
        ("sms_spam.tsv", kernels.BagOfWords(), CountVectorizer()),
        ("sms_spam.tsv", kernels.BagOfWords(tfidf=True, normalize=True), TfidfVectorizer()),
    ):
        texts = read_dataset(STRUCTURED / name).items
        compare(table, name, kernel, partial(counted_product, vectorizer, texts), texts)


def graphs():
    grakel = load_grakel()
    table = Table("Graphs, s", ["Data", "Kernel", "Items", "Ours", "GraKeL", "Speed-up"])
    mutag = read_dataset(STRUCTURED / "MUTAG").items
    for name, items in ("MUTAG", mutag), ("MUTAG ten times", np.tile(mutag, 10)):
        theirs = [[set(map(tuple, g.edges.tolist())), dict(enumerate(g.labels.tolist()))] for g in items]
        for kernel, peer in (
            (kernels.WeisfeilerLehman(5), grakel.WeisfeilerLehman(n_iter=5)),
            (kernels.ShortestPath(), grakel.ShortestPath()),
        ):
            compare(table, name, kernel, partial(peer.fit_transform, theirs), items)


def learners():
    from scipy.linalg.lapack import dpotrf
    from sklearn.decomposition import KernelPCA
    from sklearn.kernel_ridge import KernelRidge

    table = Table(
        "Fit with an RBF kernel on 20 features, s",
        ["Model", "Rows", "Ours", "scikit-learn", "Speed-up", "dpotrf"],
    )
    for rows, repeats in (100, 30), (500, 30), (3000, 2), (10_000, 1):
        X = normal(rows, 20)
        system = kernels.RBF(10**0.5)(X) + np.eye(rows)
        floor = best_seconds(
            lambda s=system: dpotrf(s.T, lower=True, clean=False, overwrite_a=True), 1, False
        )
        for name, models, lapack in (
            ("KernelRidge", [kind(kernel="rbf") for kind in (bm.KernelRidge, KernelRidge)], floor),
            ("KernelPCA(5)", [kind(5, kernel="rbf") for kind in (bm.KernelPCA, KernelPCA)], ""),
        ):
            ours, peer = (
                best_seconds(partial(m.fit, X, np.sin(X[:, 0])), repeats, repeats > 1) for m in models
            )
            table.row(name, rows, ours, peer, peer / ours, lapack)


def cluster():
    X = normal(200_000, 20)
    table = Table(
        "K @ v for an RBF kernel on 200,000 rows of 20 features", ["Where", "Seconds", "Largest worker, MB"]
    )

    def product(where, rows=None):
        return bm.gram(kernels.RBF(20**0.5), X[:rows], cluster=where) @ X[:rows, 0]

    product(None, 5000)
    table.row("This process's threads", best_seconds(partial(product, None), 1, False), "")
    for workers in 2, 1:
        with bm.Cluster(workers=workers) as started, PeakMemory(2) as memory:
            product(started, 5000)
            seconds = best_seconds(partial(product, started), 1, False)
        table.row(f"Ray workers: {workers}", seconds, memory.largest_child / 1e6)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (vectors, strings, graphs, learners, cluster)}
    for name in sys.argv[1:] or parts:
        parts[name]()
