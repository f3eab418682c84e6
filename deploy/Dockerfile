# From the repository's root:
#   docker build -f deploy/Dockerfile -t unbait .
#   docker build -f deploy/Dockerfile -t unbait:cuda --build-arg TORCH=cuda .
ARG TORCH=cpu

FROM python:3.14-slim-bookworm AS base
ENV PATH=/opt/unbait/bin:$PATH PIP_NO_CACHE_DIR=1

FROM base AS torch-cpu
RUN python -m venv /opt/unbait && pip install --index-url https://download.pytorch.org/whl/cpu 'torch>=2.16'

# PyPI's build of torch brings its own CUDA libraries. The host supplies only the driver.
FROM base AS torch-cuda
RUN python -m venv /opt/unbait && pip install 'torch>=2.16'

# hadolint ignore=DL3006
FROM torch-${TORCH} AS build
ARG EXTRAS=fast
WORKDIR /source
COPY . .
# hadolint ignore=DL3013
RUN pip install --no-cache-dir ".[${EXTRAS}]"

FROM base
# redis-server is for running without --redis. Debian keeps only the newest version of a package.
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends redis-server \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-log-init --create-home --home-dir /data unbait
COPY --from=build /opt/unbait /opt/unbait
USER 10001:10001
WORKDIR /data
VOLUME /data
# On this address the daemon refuses to start without API keys.
ENV UNBAIT_HOST=0.0.0.0
EXPOSE 8080
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz')"]
ENTRYPOINT ["unbait"]
CMD ["serve"]
