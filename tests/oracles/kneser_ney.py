"""N-gram smoothing straight from the definitions, with dictionaries and no regard for speed."""

from collections import Counter, defaultdict
from fractions import Fraction
from functools import cache


class NaiveKneserNey:
    def __init__(self, lines, order):
        self.order = order
        self.raw = Counter()
        for line in lines:
            padded = ("<s>", *line, "</s>")
            for end in range(2, len(padded) + 1):
                self.raw.update(padded[end - n : end] for n in range(1, min(order, end) + 1))
        self.words = sorted({gram[0] for gram in self.raw if len(gram) == 1} | {"<unk>"})
        left = Counter(gram[1:] for gram in self.raw if len(gram) > 1)
        self.adjusted = {
            gram: count if len(gram) == order or gram[0] == "<s>" else left[gram]
            for gram, count in self.raw.items()
        }
        self.following = defaultdict(dict)
        for gram, count in self.adjusted.items():
            self.following[gram[:-1]][gram[-1]] = count
        self.discounts = {n: self.discounts_of(n) for n in range(1, order + 1)}
        self.backoff = cache(self.backoff)

    def counts_of_counts(self, n):
        return Counter(count for gram, count in self.adjusted.items() if len(gram) == n)

    def discounts_of(self, n):
        t = self.counts_of_counts(n)
        if all(t[k] for k in (1, 2, 3)):
            y = Fraction(t[1], t[1] + 2 * t[2])
            found = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
            if all(0 < value <= k or (value, n) == (0, 1) for k, value in enumerate(found, 1)):
                return list(map(float, found))
        return [0.5, 1.0, 1.5]

    def discount(self, n, count):
        return self.discounts[n][min(count, 3) - 1] if count else 0

    def taken(self, gram, count):
        return self.discount(len(gram), count)

    def backoff(self, context):
        seen = self.following[context]
        return sum(self.taken((*context, w), count) for w, count in seen.items()) / sum(
            seen.values()
        )

    def probability(self, context, word):
        lower = self.probability(context[1:], word) if context else 1 / len(self.words)
        seen = self.following.get(context)
        if not seen:
            return lower
        count = seen.get(word, 0)
        own = (count - self.taken((*context, word), count)) / sum(seen.values())
        return own + self.backoff(context) * lower
