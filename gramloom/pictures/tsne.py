"""t-SNE (van der Maaten and Hinton, 2008): unit vectors in, points on a plane out.

Points attract their nearest neighbours, and all points repel each other. With p the affinity of two
vectors, w = 1 / (1 + |y_i - y_j|^2), and Z the sum of w over all pairs, the gradient for point i is

    4 sum_j (p_ij w_ij - w_ij^2 / Z) (y_i - y_j)

The repulsion is summed exactly. For the few thousand points that a map can show, that plain loop in
vector registers is faster than a Barnes-Hut tree.
"""

from functools import partial

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import kernel, step
from gramloom.vectors.nearest import nearest

_PERPLEXITY = 30  # About how many neighbours each point attends to.
_EXAGGERATION = (
    12  # Early on, attraction is this much stronger, so that clusters form and can move.
)
_PHASES = ((250, _EXAGGERATION, 0.5), (750, 1, 0.8))  # Steps, exaggeration and momentum.


def tsne(vectors: Array, start: Array) -> Array:
    """[rows, 2]. `start` is a first guess, at any scale."""
    neighbours, affinities = neighbour_affinities(vectors)
    points = np.ascontiguousarray(start.T * 1e-4 / (start[:, 0].std() or 1), np.float32)
    rate = max(len(vectors) / _EXAGGERATION / 4, 50)  # As by Belkina and others, 2019.
    for steps, exaggeration, momentum in _PHASES:
        velocity, gains = np.zeros_like(points), np.ones_like(points)
        pulls = affinities * np.float32(exaggeration)
        for _ in range(steps):
            slope = gradient(points, neighbours, pulls)
            # A coordinate that keeps moving the same way gains speed.
            gains = np.maximum(np.where(velocity * slope < 0, gains + 0.2, gains * 0.8), 0.01)
            velocity = momentum * velocity - rate * gains * slope
            points += velocity
    return points.T


def neighbour_affinities(vectors: Array) -> tuple[Array, Array]:
    """Each row's nearest rows, and its part of each pair's p. The neighbour's own row has the rest."""
    perplexity, rows = min(_PERPLEXITY, (len(vectors) - 1) / 3), np.arange(len(vectors))
    neighbours, cosines = nearest(vectors, vectors, rows[:, None], round(3 * perplexity))
    distances = 2 * (cosines[:, :1] - cosines).astype(np.float64)  # Squared, less the nearest's.
    # For each row, halve a range of log2 precisions until its Gaussian has that perplexity.
    power, reach = np.zeros((len(vectors), 1)), 16.0
    while reach > 1e-4:
        weights = np.exp(-(2**power) * distances)
        total = weights.sum(axis=1, keepdims=True)
        entropy = np.log(total) + 2**power * (weights * distances).sum(1, keepdims=True) / total
        power += np.where(entropy > np.log(perplexity), reach, -reach)
        reach /= 2
    return neighbours, (weights / total / (2 * len(vectors))).astype(np.float32)


@kernel
def gradient(points: Array, neighbours: Array, affinities: Array) -> Array:
    """`points` and the result are [2, rows]."""
    xs, ys, slope = points[0], points[1], np.zeros_like(points)
    pushes, total = np.zeros_like(points), 0.0
    for i in range(len(xs)):
        total += 2 * float(_repel_earlier(i, xs, ys, pushes[0], pushes[1]))
        for k in range(neighbours.shape[1]):
            j = np.uint64(neighbours[i, k])
            dx, dy = xs[i] - xs[j], ys[i] - ys[j]
            pull = affinities[i, k] / (np.float32(1) + dx * dx + dy * dy)
            slope[0, i], slope[1, i] = slope[0, i] + pull * dx, slope[1, i] + pull * dy
            slope[0, j], slope[1, j] = slope[0, j] - pull * dx, slope[1, j] - pull * dy
    for axis in range(2):
        for i in range(len(xs)):
            slope[axis, i] = 4 * (slope[axis, i] - pushes[axis, i] / total)
    return slope


@partial(step, fastmath=True)  # The sums are vectorised only if they may be reordered.
def _repel_earlier(i: int, xs: Array, ys: Array, pushes_x: Array, pushes_y: Array) -> np.float32:
    """Adds the forces between point `i` and each earlier one, and returns the sum of their w."""
    x, y = xs[i], ys[i]
    total = push_x = push_y = np.float32(0)
    for j in range(i):
        dx, dy = x - xs[j], y - ys[j]
        w = np.float32(1) / (np.float32(1) + dx * dx + dy * dy)
        total += w
        push_x, push_y = push_x + w * w * dx, push_y + w * w * dy
        pushes_x[j] -= w * w * dx
        pushes_y[j] -= w * w * dy
    pushes_x[i] += push_x
    pushes_y[i] += push_y
    return total
