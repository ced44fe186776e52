"""Data and optimality checks for support vector machines, which use nothing of the solver."""

import numpy as np


def noisy_classes(count, features=5, classes=2, seed=0, spread=1.0):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=count)
    return random.normal(size=(classes, features))[y] + spread * random.normal(size=(count, features)), y


def noisy_wave(count, features=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, features))
    return X, np.sin(X.sum(axis=1)) + 0.2 * random.normal(size=count)


def violation(model, X, y, bounds=None):
    """How far a two-class or regression model is from the KKT conditions, by its float64 predictions."""
    beta, bounds = np.zeros(len(y)), model.C if bounds is None else bounds
    coefficients = model.dual_coef_
    beta[model.support_] = (coefficients.toarray() if hasattr(coefficients, "toarray") else coefficients)[0]
    if hasattr(model, "epsilon"):
        error, epsilon, lower, upper = y - model.predict(X), model.epsilon, -bounds, bounds
    else:
        positive = y == model.classes_[1]
        error, epsilon = np.where(positive, 1, -1) - model.decision_function(X), 0
        lower, upper = np.where(positive, 0, -bounds), np.where(positive, bounds, 0)
    assert ((lower <= beta) & (beta <= upper)).all()
    assert abs(beta.sum()) <= 1e-10 * np.abs(beta).sum()
    gain = (error - np.where(beta >= 0, epsilon, -epsilon))[beta < upper].max()
    cost = (error + np.where(beta <= 0, epsilon, -epsilon))[beta > lower].min()
    return max(gain - cost, gain, -cost)  # the last two also test the bias
