PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-services test-clusters test-install lint bench gpu-check gpu-kit clean

install: .venv/.base

demo: .venv/.base
	$(BIN)/python examples/demo.py build/demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Real servers: PostgreSQL with pgvector and MinIO from conda-forge, and a GCS emulator. They lie
# outside the checkout, since under root PostgreSQL must run as a user who may not be able to enter it.
SERVERS ?= /tmp/gramloom-servers
AIRFLOW ?= /tmp/gramloom-airflow
test-services: .venv/.dev $(AIRFLOW)/.installed | $(SERVERS)/bin/fake-gcs-server
	PATH="$(SERVERS)/bin:$$PATH" GRAMLOOM_TEST_AIRFLOW=$(AIRFLOW) $(BIN)/pytest -m services

$(SERVERS)/bin/initdb:
	micromamba create --yes --quiet --prefix $(SERVERS) --override-channels --channel conda-forge \
		postgresql pgvector minio-server

$(SERVERS)/bin/fake-gcs-server: | $(SERVERS)/bin/initdb
	GOBIN=$(SERVERS)/bin go install github.com/fsouza/fake-gcs-server@v1.56.1

# An environment of its own, with our dependencies. The test puts this checkout on its path.
$(AIRFLOW)/.installed: pyproject.toml
	$(PYTHON) -m venv $(AIRFLOW)
	$(AIRFLOW)/bin/pip install --quiet "apache-airflow>=3.4,<4" ".[duckdb]"
	touch $@

# Flink and Spark from their own Python packages, and Beam's runners for them from Maven Central.
ENGINES ?= build/engines
test-clusters: .venv/.dev $(ENGINES)/.installed | $(SERVERS)/bin/initdb
	GRAMLOOM_ENGINES="$(ENGINES)" PATH="$(SERVERS)/bin:$$PATH" $(BIN)/pytest -m clusters

$(ENGINES)/.installed: $(wildcard tests/pipelines/job-servers/*) | $(BIN)/python
	rm -rf $(ENGINES)
	$(BIN)/pip install --quiet --no-deps --no-compile --target $(ENGINES) \
		apache-flink-libraries==1.20.5 pyspark==3.5.10
	$(BIN)/pip install --quiet --no-compile --target $(ENGINES)/gcp "apache-beam[gcp]==2.79.0"
	for engine in flink spark; do \
		mvn --quiet --batch-mode --file tests/pipelines/job-servers/$$engine.xml dependency:copy-dependencies \
			-DincludeScope=runtime -DoutputDirectory="$(abspath $(ENGINES))/beam-$$engine" || exit; \
	done
	touch $@

# Builds a wheel and installs from git, each into a new environment: too slow for `make test`.
# So are the demo, the manual's slower pages and compiling for real GPUs.
# Then it checks the GPU kernels under the oldest Triton that we support.
test-install: .venv/.dev build/oldest-triton build/spacy
	GRAMLOOM_TEST_SPACY=$(abspath build/spacy) $(BIN)/pytest -m install
	PYTHONPATH=$(abspath build/oldest-triton) $(BIN)/pytest -m triton

# Its interpreter, which only the tests use, makes a conversion that NumPy 2.4 removed.
build/oldest-triton: | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps --no-compile --target $@ "triton==3.6.*" "numpy<2.4"

# For the example in docs/vectors.md. It lies apart, so that its pins do not bind our environment.
build/spacy: | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --target $@ "spacy>=3.8,<4"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench CORPUS=en.txt [SUITE=main_job] [FLAGS="--seeds 3 --eval FOLDER"]
SUITE ?= main_job
bench: .venv/.dev
	$(if $(CORPUS),,$(error name a corpus: make bench CORPUS=path/to/text.txt))
	$(BIN)/python -m benchmarks.$(SUITE) "$(CORPUS)" $(FLAGS)

# On a GPU host: make gpu-check DATASET=folder [FLAGS="--eval FOLDER"]. It installs nothing, and
# uses the environment that is there. `make gpu-kit` first, if that one lacks our small dependencies.
gpu-check:
	$(if $(DATASET),,$(error name a dataset: make gpu-check DATASET=path/to/dataset))
	PYTHONPATH=.:build/gpu-kit $(PYTHON) -m benchmarks.gpu_check "$(DATASET)" $(FLAGS)

# Where there is a network: fetches what a host with torch, Numba and pyarrow may still lack.
# KIT_PYTHON is that host's version of Python.
KIT_PYTHON ?= 3.12
gpu-kit:
	rm -rf build/gpu-kit
	$(PYTHON) -m pip install --quiet --target build/gpu-kit --python-version $(KIT_PYTHON) \
		--only-binary :all: --no-compile "cyclopts>=5,<6" "pydantic>=2.11,<3" loky tqdm xxhash

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# Any torch that .venv already has is kept. A CPU build is enough, and is a tenth of the size.
.venv/.dev: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/.base
