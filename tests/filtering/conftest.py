import pytest

import gramloom
from tests.corpora import TINY
from tests.filtering.texts import sentences


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Datasets: one of domain 0, and a general one of domains 0 to 3. Tests must not change them."""
    folder = tmp_path_factory.mktemp("filtering")
    general = [line for domain in range(4) for line in sentences(500, domain, seed=9)]
    return [
        gramloom.prepare(texts=texts, out=folder / name, draws=0, **TINY)
        for name, texts in (("lm", sentences(1500, seed=8)), ("general", general))
    ]


@pytest.fixture(scope="session")
def lm(models):
    return models[0]


@pytest.fixture(scope="session")
def general(models):
    return models[1]
