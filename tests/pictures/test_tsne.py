import numpy as np
import pytest
import torch
from sklearn.manifold import TSNE, trustworthiness

from gramloom.pictures.projection import project
from gramloom.pictures.tsne import gradient, neighbour_affinities
from gramloom.schemas.commands import MapSettings
from gramloom.vectors.nearest import unit_rows


def clustered(rows):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(6, 12))[np.arange(rows) % 6] + random.normal(0, 0.5, (rows, 12))
    return unit_rows(vectors.astype(np.float32))


def test_each_point_has_the_wanted_perplexity():
    _, affinities = neighbour_affinities(clustered(120))
    shares = affinities * 2 * 120
    assert shares.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.exp(-(shares * np.log(shares)).sum(axis=1)) == pytest.approx(30, abs=0.05)


def test_the_gradient_is_that_of_the_divergence():
    neighbours, affinities = neighbour_affinities(clustered(50))
    points = np.random.default_rng(1).normal(size=(2, 50)).astype(np.float32)
    p = np.zeros((50, 50))
    np.put_along_axis(p, neighbours, affinities, axis=1)
    y = torch.tensor(points.T, dtype=torch.float64, requires_grad=True)
    w = 1 / (1 + ((y[:, None] - y) ** 2).sum(dim=2))
    (-(torch.tensor(p + p.T) * torch.log(w / (w.sum() - 50))).sum()).backward()
    assert gradient(points, neighbours, affinities) == pytest.approx(y.grad.numpy().T, abs=1e-6)


def test_the_map_keeps_neighbours_as_well_as_scikit_learns():
    vectors = clustered(120)
    theirs = TSNE(method="exact", random_state=0).fit_transform(vectors)
    ours = project(vectors, MapSettings())
    assert trustworthiness(vectors, ours) > trustworthiness(vectors, theirs) - 0.01


@pytest.mark.parametrize("value", [0, 0.5])
def test_equal_vectors_get_points_of_their_own(value):
    points = project(np.full((5, 4), value, np.float32), MapSettings())
    assert np.isfinite(points).all()
    assert len(np.unique(points, axis=0)) == 5
