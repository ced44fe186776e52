"""`propagate`: label a network from a few known nodes."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beliefmesh.base.errors import ConvergenceWarning, InputError
from beliefmesh.base.execution import Executor
from beliefmesh.base.threads import executor_for
from beliefmesh.formats import network_ids as ids
from beliefmesh.formats.network_edges import AUTO, Wanted
from beliefmesh.formats.network_graph import save_graph as store_graph
from beliefmesh.formats.network_labels import Known, attach_known
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.network_store import Workshop, slices_by_block
from beliefmesh.formats.network_tables import write_batches
from beliefmesh.formats.text import PathLike
from beliefmesh.network_beliefs import Block, Readout
from beliefmesh.network_coupling import Coupling
from beliefmesh.network_folders import Folders
from beliefmesh.network_input import EdgeInput, KnownInput, edge_input, known_input
from beliefmesh.network_placement import Placement, place
from beliefmesh.network_result import Counts, Propagation, Rows
from beliefmesh.network_shards import Model
from beliefmesh.network_solve import Solver, default_method, survey_shards
from beliefmesh.scheduler.bp.method import LoopyBP
from beliefmesh.scheduler.partition import Quality

STANDARD_OUTPUT = "-"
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
    header: bool | None = None,
    text_ids: bool = False,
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
        header: Whether an edge list's first row holds names. By default, it is told from the file.
        text_ids: Take an edge list's ids as text, exactly as written, however much they look like numbers.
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
    coupling = Coupling.of(homophily, compatibility, filesystem)
    if coupling.estimated and not scale_by_degree:
        raise InputError("Without scaling by degree, give homophily or a compatibility matrix.")
    known = known_input(labels if priors is None else priors, priors is not None, filesystem)
    edges = edge_input(network, Wanted(columns, weight, header, text_ids), filesystem, known.location)
    target, saved, temporary = (
        None if path in (None, STANDARD_OUTPUT) else Location.of(path or ".", filesystem)
        for path in (output, save_graph, scratch)
    )
    folders = Folders(
        inputs=[location for location in (edges.location, known.location) if location],
        target=target,
        saved=saved,
        scratch=temporary,
        checkpoint=None if checkpoint is None else Location.of(checkpoint),
    )
    folders.check(resume)
    executor = executor_for(cluster)
    job = _Job(
        edges=edges,
        known=known,
        priors=priors is not None,
        coupling=coupling,
        scale_by_degree=scale_by_degree,
        solver=Solver(
            method=method or default_method(scale_by_degree), executor=executor, checkpoint=folders.checkpoint
        ),
        folders=folders,
        writes=output is not None,
    )
    with folders.workshop(executor, edges.size) as workshop:
        result = job.run(workshop)
    if not result.converged:
        warnings.warn(result.status(), ConvergenceWarning, stacklevel=2)
    return result


@dataclass(frozen=True, kw_only=True)
class _Job:
    edges: EdgeInput
    known: KnownInput
    priors: bool
    coupling: Coupling
    scale_by_degree: bool
    solver: Solver
    folders: Folders
    writes: bool

    def run(self, workshop: Workshop) -> Propagation:
        placement, known = self._prepare(workshop)
        graph, classes = placement.graph, len(known.classes)
        plans, surveys = survey_shards(placement, classes, self.scale_by_degree, workshop)
        calibrates = self.coupling.estimated and not self.priors
        labelled_share = 0.0 if self.priors else known.counts.sum() / graph.nodes
        matrix = self.coupling.matrix_for([survey.tally for survey in surveys], labelled_share)
        model = Model(matrix, _NEAR_CERTAINTY if calibrates else math.inf)
        trace = self.solver.solve(plans, surveys, model)

        cuts = [np.append(0, owned.cumsum()) for owned in placement.owned.T]
        blocks = list(enumerate(slices_by_block([plan.name for plan in plans], cuts)))
        readout = Readout(graph, workshop.store, known, model)
        if calibrates:
            readout = readout.calibrated(blocks, workshop.executor)
        if self.writes:
            write_batches(self.folders.target, readout.columns, blocks, workshop.executor)
        values = self.known.class_values(known.classes)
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
        graph = self.edges.graph(workshop)
        placement = place(graph, self.solver.shards, self.solver.method.partitioner, workshop)
        if self.folders.saved:  # a run on one shard keeps the partition that the graph came with
            kept = placement.graph if self.solver.shards > 1 else graph
            stored = store_graph(kept, self.folders.saved, workshop.executor)
            columns = {**stored.columns, "owners": placement.graph.columns["owners"]}
            placement = placement._replace(graph=replace(placement.graph, columns=columns))
        graph, known = attach_known(
            placement.graph,
            self.known.sources,
            workshop,
            priors=self.priors,
            classes=self.coupling.classes,
            from_files=self.known.location is not None,
        )
        self.coupling.check(known.classes)
        return placement._replace(graph=graph), known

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
