# BASE must match the device's JetPack, and hold CUDA and TensorRT for its system Python.
ARG BASE=nvcr.io/nvidia/l4t-jetpack:r36.4.0
FROM ${BASE}
ARG EXTRAS=""
COPY pyproject.toml README.md LICENSE /src/
COPY kanedge /src/kanedge
COPY export/jetson/install.sh /src/export/jetson/
# The GPU's driver is mounted only when a container runs, so TensorRT cannot be imported here.
RUN DEBIAN_FRONTEND=noninteractive PIP_NO_CACHE_DIR=1 /src/export/jetson/install.sh /opt/kanedge "$EXTRAS" --no-driver
ENV XDG_CACHE_HOME=/var/kanedge/cache XDG_STATE_HOME=/var/kanedge/state
VOLUME /var/kanedge
ENTRYPOINT ["/opt/kanedge/bin/kanedge"]
