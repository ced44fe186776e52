"""What a kernel's fields give it: scikit-learn's parameter protocol, and hyperparameters with bounds."""

import dataclasses
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from beliefmesh.base.errors import InputError, suggest

Bounds = tuple[float, float] | str | None
"""A (low, high) pair, "fixed", or None for five decades on either side of the value."""

_DEFAULT_RANGE = 1e5


class Hyperparameter(NamedTuple):
    """One positive number, or one for each feature, under the name that `set_params` takes."""

    name: str
    value: np.ndarray  # (size,)
    bounds: np.ndarray  # (size, 2)
    fixed: bool


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
class Parameterised:
    """Subclasses are dataclasses. A field named in `learnable` has a companion field `NAME_bounds`.

    A learnable field left at None counts as 1, until `Kernel.with_data_scale` sets it from data.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    learnable: ClassVar[tuple[str, ...]] = ()
    _field_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(eq=False, repr=False)(cls)
        cls._field_names = tuple(field.name for field in dataclasses.fields(cls))

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.type is bool and not isinstance(getattr(self, field.name), bool | np.bool_):
                raise self._refuse(field.name, "True or False")
        self._check()
        for name in self.learnable:
            self._check_bounds(f"{name}_bounds")

    def _check(self) -> None:
        """Refuse invalid fields."""

    def _refuse(self, name: str, wanted: str) -> InputError:
        return InputError(f"{type(self).__name__}'s {name} must be {wanted}, not {getattr(self, name)!r}.")

    def _check_number(self, name: str, least: float | None = None) -> None:
        """The field must be finite, and positive or else no less than `least`."""
        value = self._value(name)
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise self._refuse(name, "a finite number")
        if float(value) <= 0 if least is None else value < least:
            raise self._refuse(name, "positive" if least is None else f"at least {least}")

    def _check_integer(self, name: str, least: int) -> None:
        value = getattr(self, name)
        if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
            raise self._refuse(name, f"an integer of at least {least}")

    def _check_bounds(self, name: str) -> None:
        match getattr(self, name):
            case None | str("fixed"):
                pass
            case (Real() as low, Real() as high) if 0 < float(low) <= float(high) < np.inf:
                pass
            case _:
                raise self._refuse(name, "'fixed' or a pair with 0 < low <= high")

    def _value(self, name: str) -> Any:
        value = getattr(self, name)
        return 1.0 if value is None and name in self.learnable else value

    def _children(self) -> dict[str, Any]:
        return {name: v for name in self._field_names if isinstance(v := getattr(self, name), Parameterised)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {name: getattr(self, name) for name in self._field_names}
        for prefix, child in self._children().items() if deep else ():
            params.update({f"{prefix}__{name}": value for name, value in child.get_params().items()})
        return params

    def with_params(self, **params: Any) -> Self:
        """A copy with other parameters; those of a part are named as in `k1__lengthscale`."""
        own = {name: value for name, value in params.items() if "__" not in name}
        for name in own.keys() - self.get_params(deep=False).keys():
            raise self._unknown(name)
        changed = dataclasses.replace(self, **own)
        children, nested = changed._children(), dict[str, dict[str, Any]]()
        for name in params.keys() - own.keys():
            prefix, _, rest = name.partition("__")
            if prefix not in children:
                raise self._unknown(name)
            nested.setdefault(prefix, {})[rest] = params[name]
        vars(changed).update({name: children[name].with_params(**inner) for name, inner in nested.items()})
        return changed

    def _unknown(self, name: str) -> InputError:
        hint = suggest(name, self.get_params())
        return InputError(f"{type(self).__name__} has no parameter {name!r}. {hint}")

    def set_params(self, **params: Any) -> Self:
        vars(self).update(vars(self.with_params(**params)))
        return self

    @property
    def hyperparameters(self) -> list[Hyperparameter]:
        """This kernel's own hyperparameters, then those of its parts, fixed ones included."""
        found = []
        for name in self.learnable:
            (value, fixed), bounds = self._entries(name), getattr(self, f"{name}_bounds")
            if bounds is None or fixed:
                bounds = np.outer(value, [1, 1] if fixed else [1 / _DEFAULT_RANGE, _DEFAULT_RANGE])
            found.append(Hyperparameter(name, value, np.broadcast_to(bounds, (len(value), 2)), fixed))
        for prefix, child in self._children().items():
            found += [inner._replace(name=f"{prefix}__{inner.name}") for inner in child.hyperparameters]
        return found

    def _entries(self, name: str) -> tuple[np.ndarray, bool]:
        """A learnable field as a vector, and whether it is fixed, as zero is for want of a logarithm."""
        value = np.array(self._value(name), float, ndmin=1)
        return value, isinstance(getattr(self, f"{name}_bounds"), str) or min(value.tolist()) <= 0

    def _all_entries(self) -> list[tuple[np.ndarray, bool]]:
        """`hyperparameters` without the names and bounds, which would slow every step of learning."""
        found = [self._entries(name) for name in self.learnable]
        for child in self._children().values():
            found += child._all_entries()
        return found

    def _free_values(self) -> np.ndarray:
        return np.concatenate([np.empty(0), *(value for value, fixed in self._all_entries() if not fixed)])

    @property
    def theta(self) -> np.ndarray:
        """Logarithms of the hyperparameters that are not fixed, as one vector."""
        return np.log(self._free_values())

    @property
    def bounds(self) -> np.ndarray:
        """The (len(theta), 2) bounds of `theta`, as logarithms."""
        free = (each.bounds for each in self.hyperparameters if not each.fixed)
        return np.log(np.concatenate([np.empty((0, 2)), *free]))

    def with_theta(self, theta: np.ndarray) -> Self:
        """A copy whose free hyperparameters are exp(theta)."""
        if np.shape(theta) != (shape := self._free_values().shape):
            raise InputError(f"theta must have shape {shape}, not {np.shape(theta)}.")
        return self._with_free_values(iter(np.exp(theta).tolist()))

    def _with_free_values(self, values: Iterator[float]) -> Self:
        changes: dict[str, Any] = {}
        for name in self.learnable:
            current, fixed = self._entries(name)
            if not fixed:
                is_vector = np.ndim(getattr(self, name))
                changes[name] = np.fromiter(values, float, len(current)) if is_vector else next(values)
        changes |= {name: child._with_free_values(values) for name, child in self._children().items()}
        return dataclasses.replace(self, **changes)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, getattr(other, name)) for name, value in self.get_params(False).items()
        )

    def __repr__(self) -> str:
        shown = (
            f"{field.name}={_show(value)}"
            for field in dataclasses.fields(self)
            if field.repr and not np.array_equal(value := getattr(self, field.name), field.default)  # type: ignore[arg-type]
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def _show(value: Any) -> str:
    if isinstance(value, np.ndarray | list) and np.ndim(value):
        return f"[{', '.join(map(_show, value))}]"
    return f"{value:.6g}" if isinstance(value, float | np.number) else repr(value)
