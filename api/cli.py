"""The `beliefmesh` command. Each subcommand is imported only when it runs, to keep start-up quick."""

import gc
import io
import os
import sys
import warnings
from importlib import import_module
from typing import Any

from beliefmesh.base.errors import BeliefMeshError, ConvergenceWarning, WorkerLostError, suggest
from beliefmesh.startup import hasten

# The module `beliefmesh.commands.NAME` holds a Typer application called `app`.
SUMMARY_FOR_COMMAND = {
    "infer": "Marginals, the most probable assignment or log Z of a model",
    "info": "A model's size and width, and what exact inference would cost",
    "convert": "Write a model in another format",
    "fit": "Fit the tables of a Bayesian network to a file of cases",
    "sample": "Draw cases from a Bayesian network",
    "hmm": "Smooth, decode, fit and sample hidden Markov models",
    "lds": "Filter, smooth, forecast and fit linear dynamical systems",
    "propagate": "Label a network from a few known nodes",
    "generate": "Make a large synthetic network",
    "scale": "Scaling experiments, and projections to larger clusters",
    "node": "Run a head or a worker of a Ray cluster on this machine",
    "gram": "The Gram matrix of a data set under a kernel",
    "svm": "Train, tune and apply support vector machines",
    "gp": "Fit, apply and sample Gaussian processes",
}
BAD_INPUT, NOT_CONVERGED, FAILED, INTERRUPTED = 2, 3, 1, 130


def _overview() -> str:
    commands = "".join(f"  {name:<10} {summary}\n" for name, summary in SUMMARY_FOR_COMMAND.items())
    return (
        "Usage: beliefmesh COMMAND [OPTIONS]\n\n"
        "Inference in graphical models and kernel methods, on one machine or a Ray cluster.\n\n"
        f"Commands:\n{commands}\n"
        "Run `beliefmesh COMMAND --help` for its options and an example, or `beliefmesh --version`.\n"
        "Exit status: 0 done, 2 bad input, 3 written but not converged, 1 anything else."
    )


def _fail(message: object, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    name = arguments[0] if arguments else "--help"
    if name in ("--help", "-h", "--version"):
        print(import_module("beliefmesh").__version__ if name == "--version" else _overview())
        return 0 if arguments else BAD_INPUT
    if name not in SUMMARY_FOR_COMMAND:
        return _fail(f"There is no command {name!r}. {suggest(name, SUMMARY_FOR_COMMAND)}", BAD_INPUT)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ConvergenceWarning)
            warnings.showwarning = _show_warning
            import_module(f"beliefmesh.commands.{name}").app(arguments[1:], prog_name=f"beliefmesh {name}")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else FAILED
    except WorkerLostError as error:
        return _fail(error, FAILED)
    except BeliefMeshError as error:
        return _fail(error, BAD_INPUT)
    except MemoryError:
        return _fail("The machine ran out of memory.", FAILED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would flush and fail
        return FAILED
    except OSError as error:
        return _fail(error, FAILED)
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    hasten()
    status = run(sys.argv[1:])
    gc.freeze()  # or the exit would search all that was imported for garbage, several times
    sys.exit(status)
