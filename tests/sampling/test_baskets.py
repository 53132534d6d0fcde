from collections import Counter

import numpy as np
import pyarrow as pa
from scipy import stats

from gramloom.sampling.probabilities import sampling_tables
from gramloom.sampling.triples import Sampler, Sequences
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.tables import SEQUENCES

SETTINGS = PrepareSettings(baskets=True, window=1)
SAMPLER = Sampler(pa.table(sampling_tables(np.ones(20), 0, SETTINGS)), SETTINGS)


def baskets(rows, first=0):
    nothing = [[]] * len(rows)
    documents = range(first, first + len(rows))
    return Sequences.of(SEQUENCES.of(documents, rows, [0] * len(rows), nothing, nothing))


def test_every_order_of_a_basket_is_as_likely_whatever_it_was_in_the_draw_before():
    many = baskets([[3, 4, 5]] * 7200)
    draws = [SAMPLER.draw(many, draw).center.reshape(-1, 3) for draw in (0, 1)]
    assert (np.sort(draws) == [3, 4, 5]).all()
    seen = Counter(map(tuple, np.hstack(draws).tolist()))
    assert len(seen) == 36
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


def test_a_basket_is_drawn_the_same_in_any_block():
    rows = [[3, 4, 5, 6, 7], [8], list(range(9, 20))]
    together, alone = SAMPLER.draw(baskets(rows), 2), SAMPLER.draw(baskets(rows[2:], first=2), 2)
    assert together.center[6:].tolist() == alone.center.tolist() != rows[2]
    assert SAMPLER.arranged(baskets(rows), 2).tokens.values.tolist() == together.center.tolist()
