"""`propagate`: label a network from a few known nodes."""

import math
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beliefmesh.base.errors import ConvergenceWarning, InputError
from beliefmesh.base.execution import Executor
from beliefmesh.base.threads import Threads, executor_for
from beliefmesh.formats import network_ids as ids
from beliefmesh.formats.network_build import build_graph
from beliefmesh.formats.network_edges import AUTO, Wanted
from beliefmesh.formats.network_graph import check_graph_folder
from beliefmesh.formats.network_graph import save_graph as store_graph
from beliefmesh.formats.network_labels import Known, attach_known, check_spellings
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.network_store import MemoryStore, slices_by_block
from beliefmesh.formats.network_tables import check_target, is_folder_name, read_compatibility, write_batches
from beliefmesh.formats.text import PathLike
from beliefmesh.models.network import coupling
from beliefmesh.network_beliefs import Block, Readout, class_values
from beliefmesh.network_input import EdgeInput, KnownInput, edge_input, is_path, known_input
from beliefmesh.network_placement import SCRATCH_PREFIX, Placement, Workshop, place, shared_workshop
from beliefmesh.network_result import Counts, Propagation, Rows
from beliefmesh.network_shards import Model, Survey
from beliefmesh.network_solve import Solver, default_method, survey_shards
from beliefmesh.scheduler.bp.method import LoopyBP
from beliefmesh.scheduler.partition import Quality

STANDARD_OUTPUT = "-"
_WORTH_SHARING = 8 << 20  # bytes of input; less is read by the caller, and needs no shared storage
_NEAR_CERTAINTY = 1e4  # finite, so that what neighbours say of a known node can be read off its total


def propagate(
    network: Any,
    labels: Any = None,
    *,
    priors: Any = None,
    homophily: float | None = None,
    compatibility: Any = None,
    scale_by_degree: bool = True,
    columns: Sequence[str | int] | None = None,
    weight: str | int | None = AUTO,
    method: LoopyBP | None = None,
    cluster: Executor | None = None,
    output: PathLike | None = None,
    save_graph: PathLike | None = None,
    scratch: PathLike | None = None,
    checkpoint: PathLike | None = None,
    resume: bool = False,
    filesystem: Any = None,
) -> Propagation:
    """Label every node of a network by belief propagation. Warns with `ConvergenceWarning` if unsettled.

    Args:
        network: An edge list (a file, or a folder of parts), a stored graph, a SciPy sparse matrix, a
            NetworkX graph, a data frame, or rows of two nodes and perhaps a weight. Edges have no direction.
        labels: The known classes: a file or folder, a mapping from node to class, or an array with an item
            for each node from 0, and -1 or None for the unknown.
        priors: Instead of labels, a row of class probabilities for some nodes, in the same forms.
        homophily: The chance that the ends of an edge of full strength have the same class.
        compatibility: Instead of that, a symmetric matrix over the classes, or a file with one. With
            neither, it is estimated from the known nodes.
        scale_by_degree: Divide each edge's strength by the geometric mean of its ends' degrees, so that
            hubs do not drown the rest. Otherwise the heaviest edges have full strength.
        columns: The names, or indices from 0, of the columns that hold an edge's ends.
        weight: The column or attribute that holds weights, or None to ignore them.
        method: The schedule, tolerance, partitioner and other options of BP.
        cluster: Where to run. By default, on threads of this process.
        output: Write the beliefs to this .csv, .tsv or .parquet file, to this folder as Parquet parts, or
            with "-" to standard output, instead of returning them.
        save_graph: Store the network and its partition in this folder, from which it loads much faster.
        scratch: A folder that all workers share, for temporary files. By default, beside the output.
        checkpoint: A folder in which a long run saves its state, and from which it goes on if run again.
        resume: Make it an error if that folder holds no checkpoint.
        filesystem: The `pyarrow.fs.FileSystem` that holds all paths but the checkpoint. URIs need none.
    """
    if (labels is None) == (priors is None):
        raise InputError("Give either labels or priors.")
    if method is not None and not isinstance(method, LoopyBP):
        raise InputError(f"method must be a LoopyBP, not {method!r}.")
    if resume and checkpoint is None:
        raise InputError("To resume, give the checkpoint folder too.")
    if resume and checkpoint and not Location.of(checkpoint).is_folder():
        raise InputError(f"There is no checkpoint to resume in {checkpoint}.")
    known = known_input(labels if priors is None else priors, priors is not None, filesystem)
    target, saved, temporary = (
        None if path in (None, STANDARD_OUTPUT) else Location.of(path or ".", filesystem)
        for path in (output, save_graph, scratch)
    )
    job = _Job(
        edges=edge_input(network, Wanted(columns, weight), filesystem, known.location),
        known=known,
        priors=priors is not None,
        coupling=_Coupling.of(homophily, compatibility, scale_by_degree, filesystem),
        solver=Solver(
            method=method or default_method(scale_by_degree),
            executor=executor_for(cluster),
            checkpoint=checkpoint,
            resume=resume,
        ),
        writes=output is not None,
        target=target,
        saved=saved,
    )
    job.check_outputs()
    with job.workshop(temporary) as workshop:
        result = job.run(workshop)
    if not result.converged:
        warnings.warn(result.status(), ConvergenceWarning, stacklevel=2)
    return result


@dataclass(frozen=True)
class _Coupling:
    """What the caller said about how classes go together."""

    homophily: float | None
    matrix: coupling.Matrix | None
    classes: list[str] | None
    scale_by_degree: bool

    @classmethod
    def of(cls, homophily: float | None, matrix: Any, scale_by_degree: bool, filesystem: Any) -> "_Coupling":
        if homophily is not None and matrix is not None:
            raise InputError("Give homophily or a compatibility matrix, not both.")
        if homophily is None and matrix is None and not scale_by_degree:
            raise InputError("Without scaling by degree, give homophily or a compatibility matrix.")
        if homophily is not None:
            coupling.check_homophily(homophily)
        classes = [str(name) for name in matrix.columns] if hasattr(matrix, "columns") else None
        if is_path(matrix):
            classes, matrix = read_compatibility(Location.of(matrix, filesystem))
        return cls(
            homophily, None if matrix is None else coupling.checked_matrix(matrix), classes, scale_by_degree
        )

    @property
    def estimated(self) -> bool:
        return self.homophily is None and self.matrix is None

    def check(self, classes: list[str]) -> None:
        if len(classes) < 2:
            raise InputError(f"All known nodes are {classes[0]!r}. Label some of another class too.")
        if self.matrix is not None and len(self.matrix) != len(classes):
            listed = ", ".join(classes[:10])
            raise InputError(
                f"The compatibility matrix is for {len(self.matrix)} classes, "
                f"but there are {len(classes)}: {listed}."
            )

    def matrix_for(self, classes: int, known_share: float, surveys: Sequence[Survey]) -> coupling.Matrix:
        if self.homophily is not None:
            return coupling.from_homophily(self.homophily, classes)
        if self.matrix is not None:
            return self.matrix
        return coupling.estimate([survey.tally for survey in surveys], known_share)


@dataclass(frozen=True, kw_only=True)
class _Job:
    edges: EdgeInput
    known: KnownInput
    priors: bool
    coupling: _Coupling
    solver: Solver
    writes: bool
    target: Location | None
    saved: Location | None

    @property
    def _inputs(self) -> list[Location]:
        return [location for location in (self.edges.location, self.known.location) if location]

    def check_outputs(self) -> None:
        if self.target:
            check_target(self.target, self._inputs, folder=is_folder_name(self.target))
        if self.saved:
            check_graph_folder(self.saved)
            check_target(self.saved, [path for path in self._inputs if path != self.saved], folder=True)

    def workshop(self, scratch: Location | None) -> AbstractContextManager[Workshop]:
        executor = self.solver.executor
        large = executor.distributed and self.edges.size >= _WORTH_SHARING
        if not (large or scratch) or executor.placement == "per-node":
            return nullcontext(Workshop(MemoryStore(), Threads() if executor.distributed else executor))
        if scratch is None and self.solver.checkpoint:
            scratch = Location.of(self.solver.checkpoint)
            for child in scratch.children():  # left by a run that was killed
                if child.name.startswith(SCRATCH_PREFIX):
                    child.delete()
        outputs = [path for path in (self.target, self.saved) if path and not path.path.startswith("/dev/")]
        beside = [path if path.is_folder() else path.parent for path in outputs]
        by_workers = [
            folder
            for path, folder in zip(outputs, beside, strict=True)
            if path == self.saved or is_folder_name(path)
        ]
        return shared_workshop(executor, scratch or next(iter(beside), None), self._inputs + by_workers)

    def run(self, workshop: Workshop) -> Propagation:
        placement, known = self._prepare(workshop)
        graph, classes = placement.graph, len(known.classes)
        plans, surveys = survey_shards(placement, classes, self.coupling.scale_by_degree, workshop)
        calibrates = self.coupling.estimated and not self.priors
        labelled_share = 0.0 if self.priors else known.counts.sum() / graph.nodes
        matrix = coupling.normalised(self.coupling.matrix_for(classes, labelled_share, surveys))
        model = Model(matrix, _NEAR_CERTAINTY if calibrates else math.inf)
        trace = self.solver.solve(plans, surveys, model)

        cuts = [np.append(0, owned.cumsum()) for owned in placement.owned.T]
        blocks = list(enumerate(slices_by_block([plan.name for plan in plans], cuts)))
        readout = Readout(graph, workshop.store, known, model)
        if calibrates:
            readout = readout.calibrated(blocks, workshop.executor)
        if self.writes:
            write_batches(self.target, readout.columns, blocks, workshop.executor)
        values = self._class_values(known)
        cut = sum(survey.cut_edges for survey in surveys) / max(graph.edges, 1)
        return Propagation(
            classes=values,
            compatibility=matrix / classes,
            estimated=self.coupling.estimated,
            calibrated=readout.calibration is not None,
            weighted=graph.summary.heaviest is not None,
            counts=Counts(
                nodes=graph.nodes,
                edges=graph.edges,
                repeats=graph.summary.repeats,
                self_loops=graph.summary.self_loops,
                known=int(known.counts.sum()),
                strangers=known.strangers,
                unreached=sum(workshop.executor.map(readout.count_unreached, blocks)),
            ),
            partition=Quality(str(graph.partitioner), graph.shards, cut, placement.balance),
            method=f"loopy BP ({self.solver.settings.schedule})",
            trace=trace,
            rows=None if self.writes else self._gather(readout, blocks, values, workshop.executor),
        )

    def _prepare(self, workshop: Workshop) -> tuple[Placement, Known]:
        graph = self.edges.stored or build_graph(self.edges.sources, *workshop)
        if self.edges.added:
            loops = graph.summary.self_loops - self.edges.added
            graph = replace(graph, summary=graph.summary._replace(self_loops=loops))
        placement = place(graph, self.solver.shards, self.solver.method.partitioner, workshop)
        if self.saved:
            stored = store_graph(
                placement.graph if self.solver.shards > 1 else graph, self.saved, workshop.executor
            )
            columns = {**stored.columns, "owners": placement.graph.columns["owners"]}
            placement = placement._replace(graph=replace(placement.graph, columns=columns))
        graph, known = attach_known(
            placement.graph, self.known.sources, workshop, priors=self.priors, classes=self.coupling.classes
        )
        if self.known.location:
            check_spellings(known.classes, self.known.location)
        self.coupling.check(known.classes)
        return placement._replace(graph=graph), known

    def _class_values(self, known: Known) -> list[Any]:
        if self.known.value_for_name is None:
            return class_values(known.classes)
        return [self.known.value_for_name.get(name, name) for name in known.classes]

    def _gather(self, readout: Readout, blocks: list[Block], classes: list[Any], executor: Executor) -> Rows:
        names, indices, probabilities = zip(*executor.map(readout.beliefs, blocks), strict=True)
        nodes = ids.concatenate(names)
        whole = all(type(value) is int for value in classes)
        labels = np.fromiter(classes, np.int64 if whole else object, len(classes))[np.concatenate(indices)]
        if self.edges.nodes is not None:
            order = self.edges.order
            return Rows(self.edges.nodes, labels[order], np.concatenate(probabilities)[order])
        nodes = np.array(nodes) if isinstance(nodes, np.ndarray) else nodes.to_numpy(zero_copy_only=False)
        return Rows(nodes, labels, np.concatenate(probabilities))
