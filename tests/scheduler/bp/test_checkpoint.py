import errno
import json

import numpy as np
import pytest
from bp_models import grid

import beliefmesh as bm
from beliefmesh.scheduler.bp import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::beliefmesh.base.errors.ConvergenceWarning")
GRAPH = grid(70)


def run(folder, iterations, graph=GRAPH, evidence=None, resume=False, **options):
    method = bm.LoopyBP("sync", tol=0, max_iter=iterations, checkpoint_interval=0, **options)
    return bm.infer(graph, evidence, method=method, checkpoint=folder, resume=resume)


def files_of(folder, generation):
    listed = json.loads((folder / "checkpoint.json").read_text())["generations"][generation]
    return sorted((folder / listed["folder"]).iterdir())


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(("before", "after"), [(1, 1), (3, 1), (2, 5)])
def test_a_run_resumes_on_another_number_of_shards(tmp_path, before, after):
    run(tmp_path, 4, shards=before)
    resumed, expected = run(tmp_path, 7, shards=after, resume=True), run(None, 7)
    assert sum(counters.updates for counters in resumed.trace.counters) == 3 * 2 * 70 * 69
    np.testing.assert_allclose(resumed.probabilities, expected.probabilities, atol=1e-13)
    np.testing.assert_allclose(resumed.residuals, expected.residuals)
    assert len(list(tmp_path.iterdir())) == 3  # the list and two generations


@pytest.mark.parametrize(
    "damage", [flip_a_bit, lambda path: path.write_bytes(b"short"), lambda path: path.unlink()]
)
def test_a_damaged_generation_gives_way_to_the_one_before(tmp_path, damage, caplog):
    run(tmp_path, 4, shards=2)
    damage(files_of(tmp_path, 0)[1])
    np.testing.assert_allclose(run(tmp_path, 6).probabilities, run(None, 6).probabilities, atol=1e-13)
    assert "Using the checkpoint before it" in caplog.text
    for generation in (0, 1):
        damage(files_of(tmp_path, generation)[0])
    with pytest.raises(bm.FormatError, match="part of the checkpoint is"):
        run(tmp_path, 8)


def test_a_damaged_list_is_refused(tmp_path):
    run(tmp_path, 2)
    flip_a_bit(tmp_path / "checkpoint.json")
    with pytest.raises(bm.FormatError, match="damaged"):
        run(tmp_path, 3)


@pytest.mark.parametrize("change", [{"graph": grid(70, seed=1)}, {"evidence": {0: 1}}])
def test_another_jobs_checkpoint_is_refused_and_kept(tmp_path, change):
    run(tmp_path, 2)
    with pytest.raises(bm.FormatError, match="another graph, evidence or task"):
        run(tmp_path, 3, **change)
    assert run(tmp_path, 2).trace.counters[0].updates == 0


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run(tmp_path, 2)
    before = sorted(tmp_path.rglob("*"))
    with monkeypatch.context() as patch, pytest.raises(bm.BeliefMeshError, match="No space left"):
        patch.setattr("os.fsync", full)
        run(tmp_path, 4)
    assert sorted(tmp_path.rglob("*")) == before
    assert run(tmp_path, 3).iterations == 3


def test_a_folder_that_a_worker_cannot_see_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "is_shared", lambda _: False)
    with pytest.raises(bm.ClusterError, match="storage that all nodes share"):
        run(tmp_path, 2)


def test_resuming_needs_a_checkpoint(tmp_path):
    with pytest.raises(bm.InputError, match="no checkpoint to resume"):
        run(tmp_path / "misspelt", 2, resume=True)
