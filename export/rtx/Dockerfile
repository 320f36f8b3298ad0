# The devel image has the headers that pycuda is compiled with.
FROM nvidia/cuda:13.0.0-devel-ubuntu24.04
ARG EXTRAS=""
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md LICENSE /src/
COPY kanedge /src/kanedge
RUN python3 -m venv /opt/kanedge && /opt/kanedge/bin/pip install --no-cache-dir "/src[rtx${EXTRAS:+,$EXTRAS}]"
ENV XDG_CACHE_HOME=/var/kanedge/cache XDG_STATE_HOME=/var/kanedge/state
VOLUME /var/kanedge
ENTRYPOINT ["/opt/kanedge/bin/kanedge"]
