"""Support vector machines against scikit-learn (LIBSVM) and scikit-learn-intelex (oneDAL).

python benchmarks/svm.py speed [SET ...] | small | cluster | memory | structured | command
"""

import sys
import tempfile
import time
from functools import partial

import numpy as np
from harness import SHARED_DATA, PeakMemory, Table, best_seconds, command_seconds, load_grakel
from scipy import sparse
from sklearn import datasets, metrics, model_selection, svm

import beliefmesh as bm
from beliefmesh.formats.dataset import read_dataset
from beliefmesh.kernels.vectors import dense


def read(name, **options):
    X, y, layout = read_dataset(SHARED_DATA / name, **options)
    return X, y if options.get("regression") else np.unique(y, return_inverse=True)[1], layout


def split(X, y, count, tested):
    return X[:count], y[:count], X[count : count + tested], y[count : count + tested]


def a9a():
    X, y, layout = read("classification/a9a.gz")
    return "SVC", {"gamma": 0.05}, X, y, *read("classification/a9a.t.gz", like=layout)[:2]


def w8a():
    X, y, _ = read("classification/w8a.gz")
    return "SVC", {"gamma": 0.05}, X, y, X[::3], y[::3]


def letter():
    X, y, _ = read("classification/letter-recognition.data.gz")
    return "SVC", {"C": 16, "gamma": 2}, *split(X / 7.5 - 1, y, 16_000, 4_000)


def checkerboard():
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (40_000, 2))
    y = np.sin(3 * X).prod(axis=1) + 0.2 * random.normal(size=len(X)) > 0
    return "SVC", {"C": 10, "gamma": 2}, *split(X, y.astype(int), 30_000, 10_000)


def wide():
    X, y = datasets.make_classification(10_000, 784, n_informative=40, random_state=0)
    return "SVC", {"C": 10}, *split(X, y, 8_000, 2_000)


def heart_scale():
    X, y, _ = read("classification/heart_scale")
    return "SVC", {"gamma": 1 / 13}, X, y, X, y


def kin40k():
    return "SVR", {}, *split(*read("regression/kin40k.csv.gz", regression=True)[:2], 15_000, 10_000)


SETS = {make.__name__: make for make in (a9a, w8a, letter, checkerboard, wide, heart_scale, kin40k)}


def seconds(work):
    """The best of as many runs as fit in about two seconds. Slower work runs once."""
    first = best_seconds(work, 1, warm_up=False)
    return first if first > 2 else min(first, best_seconds(work, min(20, int(2 / first)), warm_up=False))


def compare(problems):
    """All three get the same dense float64 arrays, tol=1e-3 and a 200 MB cache."""
    import sklearnex.svm

    columns = ["beliefmesh", "intelex", "scikit-learn", "Speed-up"]
    table = Table(
        "Seconds", ["Data", "Fit", *columns[1:], "Predict", *columns[1:], "Largest score difference"]
    )
    for name, (kind, parameters, X, y, test, truth) in problems:
        X, test, fits, predictions, scores = dense(X), dense(test), [], [], []
        getattr(bm, kind)(**parameters).fit(X, y).predict(test)  # loads the compiled code
        for library in (bm, sklearnex.svm, svm):
            model, answers = getattr(library, kind)(**parameters), []
            fits.append(seconds(partial(model.fit, X, y)))
            predictions.append(seconds(lambda m=model, a=answers, test=test: a.append(m.predict(test))))
            scores.append((metrics.r2_score if kind == "SVR" else metrics.accuracy_score)(truth, answers[0]))
        ratios = [f"{min(times[1:]) / times[0]:.1f}×" for times in (fits, predictions)]
        table.row(name, *fits, ratios[0], *predictions, ratios[1], f"{np.ptp(scores):.4f}")


def speed(*names):
    compare((name, SETS[name]()) for name in names or SETS)


def small():
    iris, cancer, digits = (
        (*load(return_X_y=True),) * 2
        for load in (datasets.load_iris, datasets.load_breast_cancer, datasets.load_digits)
    )
    guide = read("classification/svmguide1")[:2] * 2
    concrete = read("regression/concrete.csv.gz", regression=True)[:2] * 2
    problems = {
        "iris": ("SVC", {}, *iris),
        "breast cancer": ("SVC", {}, *cancer),
        "digits": ("SVC", {}, *digits),
        "svmguide1": ("SVC", {}, *guide),
        "svmguide1, gamma=0.25": ("SVC", {"gamma": 0.25}, *guide),
        "svmguide1, poly": ("SVC", {"kernel": "poly"}, *guide),
        "concrete, C=100": ("SVR", {"C": 100}, *concrete),
    }
    compare(problems.items())


def cluster():
    X, y = datasets.make_classification(100_000, 50, n_informative=20, flip_y=0.1, random_state=0)
    table = Table("100,000 rows of 50 features", ["Where", "Fit (s)", "Predict 50,000 (s)", "Dual objective"])

    def measure(name, model):
        fit = best_seconds(lambda: model.fit(X, y), 2, warm_up=False)
        predict = best_seconds(lambda: model.predict(X[:50_000]), 2, warm_up=False)
        table.row(name, fit, predict, f"{model.dual_objective_:.4f}")

    measure("Threads", bm.SVC())
    for workers in (1, 2):
        with bm.Cluster(workers=workers) as started:
            measure(f"{workers} workers", bm.SVC(cluster=started))


def memory():
    """a9a ten times over. Each copy loses a tenth of its entries, so that rows do not repeat."""
    _, parameters, X, y, _, _ = a9a()
    bm.SVC(**parameters).fit(X[:5000], y[:5000])
    X, y = sparse.vstack([X] * 10, format="csr"), np.tile(y, 10)
    X.data *= np.random.default_rng(0).random(X.nnz) > 0.1
    X.eliminate_zeros()
    table = Table(f"{len(y):,} rows", ["cache_size (MiB)", "Fit (s)", "Peak growth (MiB)", "X (MiB)"])
    with PeakMemory() as before:
        start = time.perf_counter()
    with PeakMemory(0.05) as peak:
        bm.SVC(**parameters).fit(X, y)
    size = X.data.nbytes + X.indices.nbytes
    table.row(200, time.perf_counter() - start, (peak.total - before.total) / 2**20, size / 2**20)


def structured():
    """The peer makes the same features, and scikit-learn's SVC learns from their matrix."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    table = Table("C=1, normalised kernels", ["Data", "Kernel", "AUC", "Peer's", "Seconds", "Peer's"])

    def row(name, kernel, peer_matrices, train, y, test, truth):
        def ours():
            return bm.SVC(kernel=kernel).fit(train, y).decision_function(test)

        def peer():
            known, new = peer_matrices(train, test)
            return svm.SVC(kernel="precomputed").fit(known, y).decision_function(new)

        areas = [f"{metrics.roc_auc_score(truth, run()):.4f}" for run in (ours, peer)]
        table.row(name, kernel, *areas, best_seconds(ours), best_seconds(peer, 2, warm_up=False))

    def counted(train, test, **options):
        vectorizer = TfidfVectorizer(**options)
        features = vectorizer.fit_transform(train)
        return (features @ features.T).toarray(), (vectorizer.transform(test) @ features.T).toarray()

    def by_grakel(train, test):
        def converted(graphs):
            return [
                [{*map(tuple, np.r_[g.edges, g.edges[:, ::-1]])}, dict(enumerate(g.labels))] for g in graphs
            ]

        kernel = load_grakel().WeisfeilerLehman(n_iter=3, normalize=True)
        return kernel.fit_transform(converted(train)), kernel.transform(converted(test))

    def thirds(name):
        X, y, _ = read(f"structured/{name}")
        train, test, known, truth = model_selection.train_test_split(
            X, y, test_size=1 / 3, stratify=y, random_state=0
        )
        return train, known, test, truth

    for name, k in (("CTCF", 7), ("scop_1.1", 3)):
        train, test = (read(f"structured/{name}.{part}.fasta.gz")[:2] for part in ("train", "test"))
        substrings = partial(counted, analyzer="char", ngram_range=(k, k), use_idf=False, lowercase=False)
        row(name, f"spectrum(k={k}, normalize=true)", substrings, *train, *test)
    row("SMS spam", "words(tfidf=true, normalize=true)", counted, *thirds("sms_spam.tsv"))
    row("MUTAG", "wl(iterations=3, normalize=true)", by_grakel, *thirds("MUTAG"))


def command():
    table, folder = Table("Whole commands", ["Command", "Seconds"]), SHARED_DATA / "classification"
    with tempfile.TemporaryDirectory() as scratch:
        model = f"{scratch}/model"
        for verb, name in [
            ("train", "heart_scale"),
            ("predict", "heart_scale"),
            ("tune", "svmguide1"),
            ("train", "a9a.gz"),
        ]:
            arguments = (model, folder / name) if verb == "predict" else (folder / name, "-o", model)
            table.row(f"{verb} {name}", command_seconds("svm", verb, *arguments))


if __name__ == "__main__":
    sections = {section.__name__: section for section in (speed, small, cluster, memory, structured, command)}
    for name in sys.argv[1:2] or sections:
        sections[name](*sys.argv[2:])
