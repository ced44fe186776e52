"""The short syntax for kernels, such as `2 * rbf(lengthscale=3) + white`. It is parsed, never evaluated."""

import ast
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import beliefmesh.kernels as kernels
from beliefmesh.base.errors import InputError, suggest
from beliefmesh.kernels.base import Kernel

CLASS_FOR_NAME = {
    "linear": "Linear",
    "poly": "Polynomial",
    "polynomial": "Polynomial",
    "sigmoid": "Sigmoid",
    "cosine": "Cosine",
    "rbf": "RBF",
    "matern": "Matern",
    "periodic": "Periodic",
    "rq": "RationalQuadratic",
    "rational_quadratic": "RationalQuadratic",
    "constant": "Constant",
    "white": "White",
    "precomputed": "Precomputed",
    "chars": "BagOfCharacters",
    "bag_of_characters": "BagOfCharacters",
    "words": "BagOfWords",
    "bag_of_words": "BagOfWords",
    "spectrum": "Spectrum",
    "substrings": "AllSubstrings",
    "all_substrings": "AllSubstrings",
    "tree": "SubsetTree",
    "subset_tree": "SubsetTree",
    "wl": "WeisfeilerLehman",
    "weisfeiler_lehman": "WeisfeilerLehman",
    "shortest_path": "ShortestPath",
    "scaled": "Scaled",
    "normalized": "Normalized",
    "columns": "Columns",
}
_CLASS_FOR_FOLDED = {name.replace("_", ""): kind for name, kind in CLASS_FOR_NAME.items()}
_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "fixed": "fixed"}
_LONGEST = 20_000


def parse_kernel(text: str, columns: Sequence[str] = ()) -> Kernel:
    """The kernel that `text` describes. Any term takes `columns=[...]`: numbers, or names in `columns`."""
    if len(text) > _LONGEST:
        raise InputError(f"A kernel's description may have {_LONGEST:,} characters, not {len(text):,}.")
    try:
        return _Reader(list(columns)).kernel(ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else "it is nested too deeply"
        example = "Write it as in 'rbf(lengthscale=2) + white'."
        raise InputError(f"Cannot read the kernel {text!r:.200}: {cause}. {example}") from None


@dataclasses.dataclass
class _Reader:
    column_names: list[str]

    def kernel(self, node: ast.expr) -> Kernel:
        value = self.value(node)
        if not isinstance(value, Kernel):
            raise InputError(f"{ast.unparse(node)} is not a kernel.")
        return value

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() | str() | None):
                return node.value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.BinOp(
                ast.Constant(int() | float() as top), ast.Div(), ast.Constant(int() | float() as by)
            ) if by:
                return top / by
            case ast.List(items) | ast.Tuple(items):
                return [self.value(item) for item in items]
            case ast.Name(name):
                return _WORDS[name.lower()] if name.lower() in _WORDS else self.term(name, [], [])
            case ast.Call(ast.Name(name), arguments, keywords):
                return self.term(name, arguments, keywords)
            case ast.BinOp(left, ast.Add() | ast.Mult() as sign, right):
                first, second = self.value(left), self.value(right)
                if isinstance(first, Kernel) or isinstance(second, Kernel):
                    return first + second if isinstance(sign, ast.Add) else first * second
        hint = "Kernels are joined by + and *, and their names are written with _, as in bag_of_words."
        raise InputError(f"A kernel cannot contain {ast.unparse(node)!r}. {hint}")

    def term(self, name: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Kernel:
        class_name = _CLASS_FOR_FOLDED.get(name.lower().replace("_", ""))
        if class_name is None:
            raise InputError(f"There is no kernel {name!r}. {suggest(name, CLASS_FOR_NAME)}")
        kind = getattr(kernels, class_name)
        fields = [field for field in dataclasses.fields(kind) if field.repr]
        names = [field.name for field in fields]
        if len(arguments) > len(names):
            raise InputError(f"{name} takes at most {len(names)} parameters, not {len(arguments)}.")
        nodes = dict(zip(names, arguments, strict=False))
        for keyword in keywords:
            key = str(keyword.arg)
            if key in nodes:
                raise InputError(f"{name} is given {key} twice.")
            if key not in (*names, "columns"):
                raise InputError(f"{name} has no parameter {key!r}. {suggest(key, [*names, 'columns'])}")
            nodes[key] = keyword.value
        for field in fields:
            if field.default is dataclasses.MISSING and field.name not in nodes:
                raise InputError(f"{name} needs its parameter {field.name!r}.")
        values = {
            key: (self.columns if key == "columns" else self.value)(node) for key, node in nodes.items()
        }
        chosen = None if "columns" in names else values.pop("columns", None)
        return kind(**values) if chosen is None else kind(**values).on(chosen)

    def columns(self, node: ast.expr) -> list[Any]:
        items = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
        chosen = [item.id if isinstance(item, ast.Name) else self.value(item) for item in items]
        for name in chosen:
            if isinstance(name, str) and name not in self.column_names:
                raise InputError(f"There is no column {name!r}. {suggest(name, self.column_names)}")
        return [feature for name in chosen for feature in self.features(name)]

    def features(self, column: Any) -> list[Any]:
        """A column of categories has several features, which all bear its name."""
        if not isinstance(column, str):
            return [column]
        return [feature for feature, name in enumerate(self.column_names) if name == column]
