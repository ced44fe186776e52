"""scikit-learn estimators on the Gram operator."""
