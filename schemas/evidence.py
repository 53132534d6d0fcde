"""How well a model of events foretells groups that it has not seen."""

from collections.abc import Iterator

from gramloom.schemas.record import Record


class Quality(Record):
    """Of one way to answer "which item comes next?".

    `margin` is the standard error, over groups, of the model's hit rate less this one.
    """

    hit_rate: float
    ndcg: float
    margin: float


class Association(Record):
    """How often the vectors prefer an item's partner in its group to one from any group.

    Groups of unrelated items give a `share` of one half. `margin` is its standard error, over groups.
    """

    share: float
    margin: float


class Evidence(Record):
    """A pair is an item and the next in its group. `model` is the `together` table."""

    top: int = 10
    groups: int
    pairs: int
    model: Quality
    vectors: Quality  # The vectors' prediction, without the counts.
    cooccurrence: Quality
    best_sellers: Quality
    association: Association | None = None

    def lines(self) -> Iterator[str]:
        """A small table, for people."""
        yield f"next item in the top {self.top}, for {self.pairs:,} pairs in {self.groups:,} groups:"
        rows = {
            "this model": self.model,
            "its vectors alone": self.vectors,
            "co-occurrence counts": self.cooccurrence,
            "best-sellers": self.best_sellers,
        }
        for name, quality in rows.items():
            line = f"  {name:<22}hit rate {quality.hit_rate:.4f}  NDCG {quality.ndcg:.4f}"
            if quality is not self.model:
                lead = self.model.hit_rate - quality.hit_rate
                line += f"  model's lead {lead:+.4f} ± {quality.margin:.4f}"
            yield line
