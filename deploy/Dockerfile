# From the root of the source tree:
#   docker build -f deploy/Dockerfile -t granary .
#   docker build -f deploy/Dockerfile -t granary-gpu --target gpu .
# docs/deployment.md says how to run them.

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# The node's main package: in a module of your own, the one that calls cli.Main.
ARG PACKAGE=./cmd/node
ARG VERSION=
# The tag adds a GPU's sensors, and is harmless without a GPU.
RUN go build -trimpath -tags nvml -o /out/granary \
    -ldflags "-X github.com/granary/granary/internal/version.stamp=${VERSION}" "${PACKAGE}"

FROM debian:bookworm-slim AS base
# gcc compiles kernels to vector code, and tini reaps what a cancelled compiler leaves.
# Versions are not pinned, since Debian keeps only the latest.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates gcc libc6-dev tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 granary \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /var/lib/granary granary \
    && install -d -o granary -g granary -m 0700 /var/lib/granary /var/cache/granary
COPY --from=build /out/granary /usr/local/bin/granary
COPY deploy/node.yaml /etc/granary/node.yaml
ENV GRANARY_CONFIG=/etc/granary/node.yaml
ENV GRANARY_CACHE_DIR=/var/cache/granary
WORKDIR /var/lib/granary
USER 10001:10001
EXPOSE 7410 7411 7411/udp 7412
HEALTHCHECK --start-period=2m CMD ["granary", "status"]
ENTRYPOINT ["tini", "--", "granary"]
CMD ["start"]

FROM nvidia/cuda:12.9.1-runtime-ubuntu22.04 AS toolkit

# NVRTC is all that a node needs of the toolkit. The container runtime brings the driver.
FROM base AS gpu
COPY --from=toolkit /usr/local/cuda/lib64/libnvrtc.so.12 /usr/local/cuda/lib64/libnvrtc-builtins.so.12.9 /opt/nvrtc/lib/
ENV GRANARY_NVRTC=/opt/nvrtc
ENV LD_LIBRARY_PATH=/opt/nvrtc/lib:/usr/local/nvidia/lib64
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV CUDA_CACHE_PATH=/var/cache/granary/nvidia
# With no card this fails, where auto would quietly take the CPU.
ENV GRANARY_DEVICE=cuda

# The last stage is the default.
FROM base AS cpu
