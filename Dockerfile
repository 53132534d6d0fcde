# A worker for Flink, Spark, Dataflow or Dask, and the image of a scheduled job. It has no torch.
# The driver must have the same versions of Python, Beam and gramloom.
ARG PYTHON=3.11
ARG BEAM=2.79.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam

FROM python:${PYTHON}-slim
ARG BEAM
ARG EXTRAS=dask,cloud,duckdb,postgresql
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY . /src
RUN pip install --no-cache-dir "apache-beam[gcp]==${BEAM}" "/src[${EXTRAS}]" && rm -rf /src
# Kernels are compiled for the processor that they find, so the cache must be writable.
ENV NUMBA_CACHE_DIR=/tmp/numba
# Beam's runners start this. For Dask or a job, override it with `dask worker` or `gramloom`.
ENTRYPOINT ["/opt/apache/beam/boot"]
