"""Where a network job reads, writes and keeps its temporary files, checked before any long work."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass

from beliefmesh.base.errors import ClusterError, InputError
from beliefmesh.base.execution import Executor
from beliefmesh.base.threads import Threads
from beliefmesh.formats.network_graph import check_graph_folder
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.network_store import FolderStore, MemoryStore, Workshop
from beliefmesh.formats.network_tables import check_target, is_folder_name

_SCRATCH_PREFIX = "_beliefmesh-scratch-"
_WORTH_SHARING = 8 << 20  # bytes of input; less is read by the caller, and needs no shared storage


@dataclass(frozen=True, kw_only=True)
class Folders:
    """`target` is for the beliefs, and `saved` for the stored graph."""

    inputs: list[Location]
    target: Location | None
    saved: Location | None
    scratch: Location | None
    checkpoint: Location | None

    def check(self, resume: bool) -> None:
        if self.target:
            check_target(self.target, self.inputs, folder=is_folder_name(self.target))
        if self.saved:
            check_graph_folder(self.saved)
            check_target(self.saved, [path for path in self.inputs if path != self.saved], folder=True)
        if self.checkpoint is None:
            if resume:
                raise InputError("To resume, give the checkpoint folder too.")
            return
        if self.checkpoint.filesystem:
            raise InputError("Checkpoints need a mounted folder, not a URI.")
        # A run that was killed while loading has left only scratch files, and is simply started again.
        names = [child.name for child in self.checkpoint.children()] if self.checkpoint.is_folder() else []
        if resume and not any(name.startswith(("checkpoint.json", _SCRATCH_PREFIX)) for name in names):
            raise InputError(f"There is no checkpoint to resume in {self.checkpoint}.")
        self.checkpoint.make_folder()
        check_target(self.checkpoint, folder=True)

    def workshop(self, executor: Executor, input_bytes: int) -> AbstractContextManager[Workshop]:
        for child in self.checkpoint.children() if self.checkpoint else ():
            if child.name.startswith(_SCRATCH_PREFIX):  # left by a run that was killed
                child.delete()
        large = executor.distributed and input_bytes >= _WORTH_SHARING
        if not (large or self.scratch) or executor.placement == "per-node":
            return nullcontext(Workshop(MemoryStore(), Threads() if executor.distributed else executor))
        outputs = [path for path in (self.target, self.saved) if path and not path.is_device()]
        by_workers = [_nearest_folder(path) for path in outputs if path == self.saved or is_folder_name(path)]
        parent = self.scratch or self.checkpoint or next(map(_nearest_folder, outputs), None)
        return shared_workshop(executor, parent, self.inputs + by_workers)


def _nearest_folder(path: Location) -> Location:
    return path if path.is_folder() else path.parent


@contextmanager
def shared_workshop(
    executor: Executor, parent: Location | None, others: Sequence[Location] = ()
) -> Iterator[Workshop]:
    """A scratch folder in `parent` or with the temporary files, once all workers see it and the `others`."""
    with (parent or Location.of(tempfile.gettempdir())).temporary_folder(_SCRATCH_PREFIX) as folder:
        for location in (*others, folder) if executor.distributed else ():
            arguments = [(location.path, location.filesystem)] * executor.workers
            with closing(executor.spawn(Location, arguments)) as probes:
                if blind := probes.call("exists").count(False):
                    raise ClusterError(
                        f"{blind} of {executor.workers} workers cannot see {location}. The input, the output "
                        "and the --scratch folder must be on storage that all nodes share."
                    )
        yield Workshop(FolderStore(folder), executor)
