"""Triples as a stream: the kept words in a row, each with how far its window reaches."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from gramloom.arrays import Array
from gramloom.sampling.triples import Triples

Tensors = TypeVar("Tensors", bound=tuple[Tensor, ...])


class Stream(NamedTuple):
    """The context of entry `i` is entries `i - left[i]` to `i + right[i]`, less itself.

    Windows stop at a block's ends, so a giant line loses a few pairs in each 100,000 or so.
    """

    center: Tensor  # int32
    document: Tensor  # int64
    left: Tensor  # int16
    right: Tensor  # int16
    negative: Tensor  # int32; 0 for none. Neighbouring entries pool theirs, so one each is enough.
    active: Tensor  # bool; false where the document is held out.

    @classmethod
    def of(cls, triples: Triples, held_out: Array, place: torch.device) -> "Stream":
        """A block of stored triples, ready to be copied to `place`."""
        index, right = (
            np.arange(len(triples.center)),
            np.diff(triples.context.offsets) - triples.left,
        )
        offsets, negatives = triples.negatives
        first = np.append(negatives, np.int32(0))[offsets[:-1]] * (np.diff(offsets) > 0)
        reaches = (np.minimum(triples.left, index), np.minimum(right, index[::-1]))
        columns = (triples.center, triples.document, *(r.astype(np.int16) for r in reaches), first)
        return cls(*(staged(column, place) for column in (*columns, ~held_out)))


def staged(array: Array, place: torch.device) -> Tensor:
    """A copy in pinned memory, from which a GPU can fetch it while the host goes on."""
    dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
    tensor = torch.empty(array.shape, dtype=dtype, pin_memory=place.type == "cuda")
    tensor.numpy()[...] = array
    return tensor


def moved(tensors: Tensors, place: torch.device) -> Tensors:
    return type(tensors)(*(tensor.to(place, non_blocking=True) for tensor in tensors))


def joined(parts: Sequence[Tensors]) -> Tensors:
    return type(parts[0])(*map(torch.cat, zip(*parts, strict=True)))
