"""Saving a run so that the same command goes on from where it stopped."""

import logging
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import xxhash

from gramloom.arrays import Array
from gramloom.schemas.manifest import Epoch
from gramloom.schemas.record import Record
from gramloom.storage.locations import Location
from gramloom.trainer.matrices import row_slices
from gramloom.trainer.schedule import LossSums

log = logging.getLogger(__name__)


class Position(Record):
    """The finished epochs, and what has been done of the next."""

    epochs: tuple[Epoch, ...] = ()
    partial: LossSums = LossSums()
    seconds: float = 0


@dataclass
class Checkpoints:
    """One file, replaced in one step: a length, the position as JSON, the matrices, a checksum."""

    file: Location
    interval: float
    _last: float = field(default_factory=time.monotonic)
    _signal: int | None = None
    _handlers: dict[signal.Signals, Any] = field(default_factory=dict)

    @property
    def due(self) -> bool:
        return self._signal is not None or time.monotonic() - self._last >= self.interval

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Holds SIGTERM and Ctrl-C back until the next `save`. A second one is not held."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self._handlers = {n: signal.signal(n, self._hold) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            self._release()
        self._deliver()

    def save(self, position: Position, matrices: Sequence[Array]) -> None:
        header, checksum = position.model_dump_json().encode(), xxhash.xxh3_64()
        with self.file.create() as stream:
            parts = (np.ascontiguousarray(m[rows]).data for m in matrices for rows in row_slices(m))
            for part in chain([memoryview(len(header).to_bytes(8, "little") + header)], parts):
                checksum.update(part)
                stream.write(part)
            stream.write(checksum.digest())
        self._last = time.monotonic()
        log.info("checkpoint saved in epoch %d", len(position.epochs) + 1)
        self._deliver()

    def restore(self, matrices: Sequence[Array]) -> Position:
        """Fills `matrices` if there is a sound checkpoint, and says where it was taken."""
        if not self.file.exists():
            return Position()
        if not self._is_sound():
            log.warning("the checkpoint %s is damaged; training starts again", self.file)
            return Position()
        with self.file.open() as stream:
            header = stream.read(int.from_bytes(stream.read(8), "little"))
            for matrix in matrices:
                for rows in row_slices(matrix):
                    values = np.frombuffer(stream.read_buffer(matrix[rows].nbytes), matrix.dtype)
                    matrix[rows] = values.reshape(-1, matrix.shape[1])
        position = Position.model_validate_json(header)
        log.info("resuming in epoch %d", len(position.epochs) + 1)
        return position

    def _is_sound(self) -> bool:
        checksum = xxhash.xxh3_64()
        with self.file.open() as stream:
            end = stream.size() - checksum.digest_size
            for start in range(0, end, 1 << 24):
                checksum.update(stream.read_buffer(min(1 << 24, end - start)))
            return bool(stream.read() == checksum.digest())

    def _hold(self, number: int, _: object) -> None:
        self._signal = number
        self._release()

    def _release(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _deliver(self) -> None:
        number, self._signal = self._signal, None
        if number is not None:
            signal.raise_signal(number)
