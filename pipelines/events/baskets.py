"""Baskets: groups in which order and repeats mean nothing.

A basket is stored with each item once, in the order of a hash, so its rows may come in any order.
Training gives every item the same few contexts, so a basket's weight is its length, which is capped.
"""

from dataclasses import dataclass

import numpy as np

from gramloom.arrays import Array, offsets_of, ranges
from gramloom.pipelines.blocks import Blocks, TokenizedBlock, load_tokens, save_tokens, summarize
from gramloom.pipelines.events.groups import without_unused_items
from gramloom.pipelines.layout import PlacedBlock, lay_out
from gramloom.pipelines.stages import MapStage, Plan, Stage
from gramloom.sampling.random import scrambled
from gramloom.schemas.manifest import Dropped
from gramloom.text.hashing import hash_strings
from gramloom.text.tokens import Tokens

MOST_ITEMS = 500
"""A basket with more distinct items is a robot's or a stock check, and keeps a sample of them."""


def distinct_items(groups: Tokens, salts: Array) -> Tokens:
    """Each group's items once, by a hash of the item and the group's salt, up to `MOST_ITEMS + 1`.

    Parts of a group can be reduced apart and then together, with the same result. The one item too
    many shows that the basket is over the limit.
    """
    count, words = len(groups.offsets) - 1, len(groups.dictionary)
    pairs = np.repeat(np.arange(count), np.diff(groups.offsets)) * words + groups.ids
    pairs.sort()
    group, ids = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], max(words, 1))
    hashes = scrambled(hash_strings(groups.dictionary)[ids] ^ salts[group])
    bits = count.bit_length()  # The group goes above the hash, so that one sort orders by both.
    order = np.argsort(group.astype(np.uint64) << (64 - bits) | hashes >> bits)
    offsets = offsets_of(np.bincount(group, minlength=count))
    ordered = Tokens(groups.dictionary, ids[order], offsets, offsets, Dropped())
    return _first_items(ordered, MOST_ITEMS + 1, Dropped())


def as_baskets(groups: Tokens, salts: Array, events: Array | None = None) -> Tokens:
    """`events` are the sizes of groups that have been reduced already."""
    distinct = distinct_items(groups, salts)
    sizes = np.diff(distinct.offsets)
    lost = (np.diff(groups.offsets) if events is None else events) - np.minimum(sizes, MOST_ITEMS)
    dropped = Dropped(
        repeated_items=int(lost[sizes <= MOST_ITEMS].sum()),
        items_past_basket_limit=int(lost[sizes > MOST_ITEMS].sum()),
    )
    return _first_items(distinct, MOST_ITEMS, dropped)


def _first_items(groups: Tokens, most: int, dropped: Dropped) -> Tokens:
    sizes = np.minimum(np.diff(groups.offsets), most)
    ids, offsets = groups.ids[ranges(groups.offsets[:-1], sizes)], offsets_of(sizes)
    return without_unused_items(Tokens(groups.dictionary, ids, offsets, offsets, dropped))


@dataclass(frozen=True)
class TextsAsBaskets(MapStage[PlacedBlock, TokenizedBlock, Blocks]):
    """Stores every block of texts again, with each text as a basket."""

    texts: Stage[Blocks]
    title = "form baskets"
    outcome_type = Blocks

    def plan(self) -> Plan[PlacedBlock]:
        layout = lay_out(self.context, self.texts.outcome().blocks)
        return Plan(layout.blocks, layout.tokens, "tokens")

    def work(self, item: PlacedBlock) -> TokenizedBlock:
        texts, origin = load_tokens(self.context, item.block.path), item.block.origin
        documents = item.first_document + np.cumsum(np.diff(texts.offsets) > 0)
        baskets = as_baskets(texts, scrambled(documents.astype(np.uint64)))
        path = self.scratch_path(item.number)
        save_tokens(self.context, path, baskets)
        self.advance(item.block.tokens)
        origin = origin.model_copy(update={"dropped": origin.dropped + baskets.dropped})
        return summarize(self.context, origin, path, baskets)

    def conclude(self, results: list[TokenizedBlock]) -> Blocks:
        return Blocks(blocks=results)
