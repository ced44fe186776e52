"""Options that the commands on kernels share."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from beliefmesh.base.errors import InputError

if TYPE_CHECKING:
    from beliefmesh.formats.data_record import DataLayout
    from beliefmesh.kernels.base import Kernel

KernelText = Annotated[
    str | None,
    typer.Option(
        "--kernel",
        "-k",
        metavar="KERNEL",
        help="Such as 'rbf(lengthscale=2) + white'. Vectors: linear, poly, cosine, rbf, matern, rq, "
        "periodic, constant, white. Strings: chars, words, spectrum, substrings. Trees: tree. "
        "Graphs: wl, shortest_path.",
    ),
]
Target = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="A table's target column: its name, its number from 1, first or last."
    ),
]
Columns = Annotated[
    str | None, typer.Option(metavar="A,B", help="A table's feature columns. By default, all the others.")
]
Ignore = Annotated[str | None, typer.Option(metavar="A,B", help="Columns of a table to leave out.")]


def column_options(columns: str | None, ignore: str | None) -> dict[str, Any]:
    """`--columns` and `--ignore`, as `read_dataset` takes them."""
    given = {"columns": columns, "ignore": ignore}
    return {option: [name.strip() for name in text.split(",")] for option, text in given.items() if text}


def kernel_for(text: str, layout: "DataLayout") -> "Kernel":
    """The kernel that `--kernel` describes, which must read the kind of data that the file holds."""
    from beliefmesh.kernels.syntax import parse_kernel

    kernel = parse_kernel(text, layout.names or ())
    reads = {"trees": "strings", "precomputed": "vectors", "any": layout.kind}.get(kernel.kind, kernel.kind)
    if reads != layout.kind:
        example = {"vectors": "rbf", "strings": "'spectrum(k=5)' or words", "graphs": "wl"}[layout.kind]
        raise InputError(
            f"The kernel {text!r} reads {kernel.kind}, but the file holds {layout.kind}. Try {example}."
        )
    return kernel
