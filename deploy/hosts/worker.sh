#!/usr/bin/env bash
# worker.sh HOST:PORT [OPTIONS]: offer this machine to the cluster whose head is there. It needs the head's token.
# It runs until it is sent a signal. The options are those of `beliefmesh node worker`.
set -euo pipefail

exec beliefmesh node worker --address "$@"
