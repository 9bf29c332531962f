# From the repository's root: docker build --file deploy/Dockerfile --tag weakstream .
FROM python:3.15-slim AS python-amd64
# pyruhvro has no ARM wheel for Python 3.15.
FROM python:3.14-slim AS python-arm64
# hadolint ignore=DL3006
FROM python-${TARGETARCH:-amd64} AS base

FROM base AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/weakstream && /opt/weakstream/bin/pip install --no-cache-dir .

FROM base
COPY --from=build /opt/weakstream /opt/weakstream
RUN useradd --no-log-init --uid 10001 weakstream && install -d -o weakstream /var/cache/weakstream
# Numba compiles for the CPU that it runs on, so its cache is filled at the first start.
ENV PATH=/opt/weakstream/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/weakstream \
    WEAKSTREAM_CONFIG=/etc/weakstream/weakstream.toml
USER 10001
EXPOSE 6066 6067
ENTRYPOINT ["weakstream"]
CMD ["run"]
