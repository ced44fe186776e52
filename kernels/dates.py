"""Dates as numbers, on an even scale on which a year is 1."""

from datetime import date
from typing import Any

import numpy as np

_YEAR = np.timedelta64(31_556_952, "s")  # 365.2425 days


def dates_as_years(X: Any) -> Any:
    """An array of dates, or the date columns of a pandas frame, as years such as 1958.24."""
    if isinstance(X, np.ndarray) and X.dtype.kind == "M":
        return 1970 + (X.astype("datetime64[us]") - np.datetime64("1970-01-01")) / _YEAR
    if not hasattr(X, "isetitem") or not len(X):
        return X
    dated = [
        column
        for column, dtype in enumerate(X.dtypes)
        if dtype.kind == "M" or (dtype.kind == "O" and isinstance(X.iat[0, column], date))
    ]
    X = X.copy() if dated else X
    for column in dated:
        X.isetitem(column, dates_as_years(X.iloc[:, column].to_numpy("datetime64[us]")))
    return X
