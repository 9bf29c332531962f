# From the repository's root: docker build --file deploy/Dockerfile --tag weakstream .
# For features.text_model, add --build-arg EXTRA=text
ARG EXTRA
FROM python:3.15-slim AS python-amd64
# pyruhvro has no ARM wheel for Python 3.15.
FROM python:3.14-slim AS python-arm64
# onnxruntime has no wheel for Python 3.15.
FROM python:3.14-slim AS python-text
# hadolint ignore=DL3006
FROM python-${EXTRA:-${TARGETARCH:-amd64}} AS base

FROM base AS build
ARG EXTRA
WORKDIR /source
COPY . .
RUN python -m venv /opt/weakstream && /opt/weakstream/bin/pip install --no-cache-dir ".${EXTRA:+[$EXTRA]}"

FROM base
# LightGBM's wheel needs OpenMP.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/weakstream /opt/weakstream
RUN useradd --no-log-init --uid 10001 weakstream && install -d -o weakstream /var/cache/weakstream
# Numba compiles for the CPU that it runs on, so its cache is filled at the first start.
ENV PATH=/opt/weakstream/bin:$PATH \
    HF_HOME=/var/cache/weakstream/huggingface \
    NUMBA_CACHE_DIR=/var/cache/weakstream \
    WEAKSTREAM_CONFIG=/etc/weakstream/weakstream.toml
USER 10001
EXPOSE 6066 6067
ENTRYPOINT ["weakstream"]
CMD ["run"]
