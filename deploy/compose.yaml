# export RAY_AUTH_TOKEN=$(openssl rand -hex 32) DATA=/folder/with/your/files
# docker compose -f deploy/compose.yaml up --build --detach --scale worker=3
# docker compose -f deploy/compose.yaml exec head \
#     beliefmesh propagate edges --labels labels.csv -o beliefs.csv --address head:6379
x-node: &node
  image: beliefmesh
  init: true
  shm_size: 4gb
  working_dir: /data
  volumes:
    - ${DATA:?set DATA to the folder that all nodes share}:/data
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN to a random secret}

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [beliefmesh, node, head, head]
  worker:
    <<: *node
    pull_policy: never
    depends_on: [head]
    restart: on-failure
    command: [beliefmesh, node, worker, --address, "head:6379"]
