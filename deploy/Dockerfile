# From the repository's root: docker build -f deploy/Dockerfile -t beliefmesh .
FROM python:3.14-slim

# KubeRay's health checks use wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY . /source
RUN pip install --no-cache-dir '/source[jobs,plot]' && rm -rf /source

RUN useradd --create-home --uid 1000 beliefmesh
USER beliefmesh
WORKDIR /home/beliefmesh
# KubeRay runs the stock `ray start`. With this file and these settings, it makes no outside call either.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off

CMD ["beliefmesh", "--help"]
