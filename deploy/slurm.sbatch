#!/usr/bin/env bash
# Runs one beliefmesh command on a Ray cluster that lives as long as the job:
#   sbatch --nodes 8 deploy/slurm.sbatch propagate edges/ --labels labels.csv -o beliefs/ --checkpoint saved/
# beliefmesh must be on the PATH of every node, and the files on shared storage.
#SBATCH --job-name=beliefmesh
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --requeue
set -euo pipefail

RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN
host=${BELIEFMESH_HEAD:-$SLURMD_NODENAME} # set BELIEFMESH_HEAD to use another network interface
port=$((20000 + SLURM_JOB_ID % 10000))

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
beliefmesh node head "$host" --port "$port" --cpus "$SLURM_CPUS_ON_NODE" >&2 &
if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    # --no-kill and --wait=0: the job outlives a node that fails.
    srun --nodes "$others" --ntasks "$others" --exclude "$SLURMD_NODENAME" --no-kill --wait=0 \
        beliefmesh node worker --address "$host:$port" --cpus "$SLURM_CPUS_ON_NODE" >&2 &
fi

beliefmesh node wait --address "$host:$port" --cpus $((SLURM_JOB_NUM_NODES * SLURM_CPUS_ON_NODE))
beliefmesh "$@" --address "$host:$port"
