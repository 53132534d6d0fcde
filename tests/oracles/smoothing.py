"""The simpler smoothings, straight from their definitions."""

from tests.oracles.kneser_ney import NaiveKneserNey


class NaiveOneDiscount(NaiveKneserNey):
    def __init__(self, lines, order, discount):
        self.one = discount
        super().__init__(lines, order)

    def discounts_of(self, n):
        return [self.one] * 3


class NaiveAddK(NaiveKneserNey):
    def __init__(self, lines, order, k):
        self.k = k
        super().__init__(lines, order)

    def probability(self, context, word):
        total = sum(self.raw[*context, each] + self.k for each in self.words)
        return (self.raw[*context, word] + self.k) / total if total else 0


def naive(smoothing, lines, order):
    if smoothing == "modified-kneser-ney":
        return NaiveKneserNey(lines, order)
    if smoothing == "kneser-ney":
        return NaiveOneDiscount(lines, order, 0.6)
    return NaiveAddK(lines, order, {"mle": 0, "laplace": 1, "add-k": 0.3}[smoothing])


class NaivePruned(NaiveKneserNey):
    """Discounts and denominators stay, and what is dropped goes to the backoff."""

    def __init__(self, lines, order, thresholds):
        self.thresholds = [*thresholds, *thresholds[-1:] * order]
        super().__init__(lines, order)
        self.words = [word for word in self.words if self.is_kept((word,))]

    def is_kept(self, gram):
        return self.raw[gram] > self.thresholds[len(gram) - 1] or gram in [("<unk>",), ("</s>",)]

    def taken(self, gram, count):
        return self.discount(len(gram), count) if self.is_kept(gram) else count
