"""Options that the commands on kernels share."""

from typing import TYPE_CHECKING, Annotated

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
