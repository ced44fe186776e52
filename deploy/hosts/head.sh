#!/usr/bin/env bash
# head.sh HOST [OPTIONS]: run the head of a cluster on this machine, which workers reach as HOST.
# It runs until it is sent a signal. The options are those of `beliefmesh node head`.
set -euo pipefail

if [[ -z ${RAY_AUTH_TOKEN:-} ]]; then
    export RAY_AUTH_TOKEN_PATH=${RAY_AUTH_TOKEN_PATH:-$HOME/.ray/auth_token}
    if [[ ! -s $RAY_AUTH_TOKEN_PATH ]]; then
        mkdir -p "$(dirname "$RAY_AUTH_TOKEN_PATH")"
        (umask 077 && od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$RAY_AUTH_TOKEN_PATH")
        echo "Made a token in $RAY_AUTH_TOKEN_PATH. Copy it to the same place on every worker." >&2
    fi
fi

exec beliefmesh node head "$@"
