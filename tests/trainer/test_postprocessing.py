"""A subword model's vectors, against the manual's recipe worked out word by word."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from gensim.models.fasttext import compute_ngrams, ft_hash_bytes

import gramloom
from gramloom.schemas import tables
from gramloom.text.subword_vectors import trained_inputs
from gramloom.trainer.postprocessing import restoring_weights


@pytest.mark.parametrize("loss", ["negative", "hierarchical"])
def test_vectors_follow_the_recipe(prepare, tmp_path, loss):
    random = np.random.default_rng(0)
    stems, endings = ("walk", "talk", "öffn", "a", "stalk"), ("", "s", "ed", "ing", "er")
    words = random.choice([stem + ending for stem in stems for ending in endings], (300, 8))
    dataset = prepare("\n".join(map(" ".join, words)), order=1)
    model = gramloom.train(dataset, tmp_path / "m", subwords="2-4", dim=6, loss=loss, epochs=3)
    vectors, rows = gramloom.Embeddings.load(model), model.matrix(tables.weights("inputs"))
    row_of = dict(zip(*model.read(tables.SUBWORDS).to_pydict().values(), strict=True))
    first_shared = tables.FIRST_WORD + len(vectors.tokens)

    def bag(word):
        ngrams = compute_ngrams(word, 2, 4)
        return [(row_of.get(ft_hash_bytes(each.encode()) % 2_000_000), each) for each in ngrams]

    uses = defaultdict(lambda: [(4, False)])
    for row, ngram in (entry for word in vectors.tokens for entry in bag(word)):
        if row >= first_shared:
            uses.setdefault(row, []).append((len(ngram), ngram[0] == "<"))
    holders = Counter(row for word in vectors.tokens for row in {row for row, _ in bag(word)})
    holders = np.array([max(holders[row], 1) for row in range(len(rows))])
    groups, norms = np.log2(holders).astype(int), np.linalg.norm(rows, axis=1)
    sizes = {group: norms[groups == group].mean() for group in set(groups)}
    longest = [max(size for other, size in sizes.items() if other <= group) for group in groups]
    boosts = np.sqrt(longest / np.array([sizes[group] for group in groups]))
    boosts *= np.maximum(holders / (0.003 * len(vectors.tokens)), 1) ** 0.1
    plain, weighted = [], []
    for own, word in enumerate(vectors.tokens, tables.FIRST_WORD):
        members = [own, *(row for row, _ in bag(word))]
        lengths, prefixes = np.array([np.mean(uses[row], axis=0) for row in members]).T
        plain.append(rows[members].mean(axis=0))
        weights = (lengths / 3) ** -0.8 * (1 + 0.4 * prefixes) * boosts[members]
        weighted.append(weights @ rows[members] / len(members))
    assert trained_inputs(model) == pytest.approx(np.array(plain), abs=1e-5)

    expected = np.array(weighted)
    if loss == "negative":
        outputs = model.matrix(tables.weights("outputs"))[tables.FIRST_WORD :]
        counts = model.read(tables.EMBEDDINGS)["count"].to_numpy()
        added = (outputs - outputs.mean(axis=0)) * counts[:, None] ** -0.4
        expected += 0.35 * added * np.sqrt(expected.var(axis=0).sum() / np.mean(added**2) / 6)
    _, singular, directions = np.linalg.svd(expected)
    scales = np.maximum(singular**2 / np.mean(singular**2), 0.01) ** -0.225
    whitening = directions.T @ np.diag(scales) @ directions
    assert vectors.vectors == pytest.approx(expected @ whitening, abs=1e-4)

    known = [row for row, _ in bag("talkers") if row is not None]
    unseen = rows[known].sum(axis=0)
    assert vectors["talkers"] == pytest.approx(unseen / len(bag("talkers")) @ whitening, abs=1e-4)


def test_rows_that_a_capped_rate_left_short_are_half_restored():
    holders, rows = (
        np.array([1, 1, 20, 30, 600]),
        np.array([[3, 0], [0, 5], [8, 0], [0, 10], [1, 0]]),
    )
    assert restoring_weights(holders, rows.astype(np.float32)) == pytest.approx([1, 1, 1, 1, 3])
