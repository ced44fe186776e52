"""`beliefmesh gram`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.commands.common import Address, Workers, new_app, open_cluster
from beliefmesh.commands.kernel_options import Columns, Ignore, KernelText, Target, column_options, kernel_for
from beliefmesh.commands.model_files import check_output
from beliefmesh.commands.plot_option import PlotFile, check_plot, save_plot

if TYPE_CHECKING:
    from beliefmesh.gram_matrix import GramMatrix

_DEFAULT_FOR_KIND = {"vectors": "rbf", "strings": "spectrum", "graphs": "wl"}
_MOST_TABLE_VALUES, _VALUES_PER_BATCH = 10**8, 1 << 22

app = new_app()


@app.command(no_args_is_help=True)
def gram(
    data: Annotated[Path, typer.Argument(help="CSV, Parquet, .npy, LIBSVM, FASTA, text or a TU folder.")],
    against: Annotated[
        Path | None,
        typer.Argument(help="The items of the columns, such as a training set. By default, DATA."),
    ] = None,
    kernel: KernelText = None,
    target: Target = None,
    columns: Columns = None,
    ignore: Ignore = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help=".npy, .csv, .tsv or .parquet. By default, print."
        ),
    ] = None,
    dtype: Annotated[str, typer.Option(metavar="TYPE", help="float64 or float32.")] = "float64",
    check: Annotated[bool, typer.Option("--check", help="Report on Mercer's condition instead.")] = False,
    plot: PlotFile = None,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Write the Gram matrix of a data set. A .npy file may be larger than memory, and resumes if interrupted.

    A table's column of labels, if it has one, must be named by --target. The default kernel is rbf for
    vectors (for a table, with length scales from its columns' spread), spectrum for strings and wl for
    graphs. --plot draws the items by kernel PCA, coloured by their targets, and then the matrix is written
    only with -o.

    \b
    Examples:
      beliefmesh gram points.csv --kernel "matern(lengthscale=2, nu=2.5)" -o K.npy --workers 2
      beliefmesh gram test.fasta train.fasta --kernel "spectrum(k=5, normalize=true)" -o K.csv
      beliefmesh gram train.fasta --kernel "spectrum(k=3, normalize=true)" --plot sequences.png
    """
    from beliefmesh import gram_matrix

    _check_output(output, check, data, against)
    check_plot(plot)
    (rows, labels, layout), others = _read(data, against, target, column_options(columns, ignore))
    chosen = kernel_for(kernel or _DEFAULT_FOR_KIND[layout.kind], layout)
    if kernel is None and layout.kind == "vectors" and layout.positions:
        # On a table's raw columns, a length scale of 1 would give the identity matrix.
        chosen = chosen.with_params(ard=True).with_data_scale(rows if others is None else others)
    if plot:
        from beliefmesh.plots.components import overview

        save_plot(overview(chosen, rows, labels, others, layout.target_name), plot)
    if check:
        return _report_mercer(chosen, rows)
    if plot and not output:
        return None
    with open_cluster(workers, address) as cluster:
        matrix = gram_matrix.gram(chosen, rows, others, cluster=cluster, dtype=dtype)
        resumed = matrix.save(output) if output and _is_npy(output) else _write_table(matrix, output)
    if output:
        note = f", going on from {resumed:,} tiles" if resumed else ""
        print(
            f"Wrote {matrix.shape[0]:,} × {matrix.shape[1]:,} values of {chosen} to {output}{note}.",
            file=sys.stderr,
        )


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _check_output(output: Path | None, check: bool, data: Path, against: Path | None) -> None:
    from beliefmesh.formats.text import suffix_of

    if check and (output or against):
        raise InputError("--check reports on one data set, and writes no file.")
    if output and suffix_of(output) not in (".csv", ".tsv", ".parquet") and not _is_npy(output):
        raise InputError(f"Cannot write {output}: the name must end in .npy, .csv, .tsv or .parquet.")
    check_output(output, data, against)


def _read(data: Path, against: Path | None, target: str | None, chosen: dict[str, Any]) -> tuple[Any, Any]:
    """The data set of the rows, and the items of the columns if they are others."""
    from beliefmesh.formats.dataset import read_dataset

    try:
        training = read_dataset(against or data, target, labelled=False, **chosen)
    except FormatError as error:
        if target is None and "is not a number" in error.cause and not data.is_dir():
            raise InputError(f"{error} If that column holds labels, name it with --target.") from error
        raise
    if against is None:
        return training, None
    rows, columns = read_dataset(data, labelled=False, like=training.layout), training.items
    if hasattr(columns, "tocsr"):  # a LIBSVM file may use features that the other does not
        columns.resize(columns.shape[0], rows.items.shape[1])
    return rows, columns


def _report_mercer(kernel: Any, items: Any) -> None:
    from beliefmesh.kernels.mercer import check_mercer

    result = check_mercer(kernel, items)
    print(f"On this data, Mercer's condition for {kernel} {'holds, to rounding' if result else 'fails'}.")
    print(f"Smallest eigenvalue: {result.smallest_eigenvalue:.6g}")
    print(f"Largest eigenvalue: {result.largest_eigenvalue:.6g}")


def _write_table(matrix: "GramMatrix", output: Path | None) -> int:
    """Columns are headed by their item's number, from 1."""
    from beliefmesh.formats.table_writer import write_table

    height, width = matrix.shape
    if height * width > _MOST_TABLE_VALUES:
        raise InputError(f"A {height:,} × {width:,} matrix is too large for a table. Write it with -o K.npy.")
    step = max(1, _VALUES_PER_BATCH // width)
    stripes = (matrix[start : start + step].T.copy() for start in range(0, height, step))
    write_table(output, ({str(j): column for j, column in enumerate(stripe, 1)} for stripe in stripes))
    return 0
