"""The local runner's workers are threads of the driver, which shows their progress and stops them."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from apache_beam.runners.portability.fn_api_runner import fn_runner
from apache_beam.utils.thread_pool_executor import shared_unbounded_instance

from gramloom.allocator import keeping_freed_memory
from gramloom.progress import Progress

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    """The run has already failed or been interrupted."""


# Beam logs each exception of a worker with its traceback. The driver reports the cause, once.
logging.getLogger("apache_beam.runners.common").addFilter(
    lambda record: _StoppedError.__name__ not in repr(record.msg)
)
# It warns that `in_memory` workers do not run side by side. Ours do: they release the GIL.
logging.getLogger(fn_runner.__name__).addFilter(
    lambda record: "direct_num_workers" not in str(record.msg)
)
# Beam's pool remembers its idle threads. A forked child has none of them, and would wait for ever.
os.register_at_fork(after_in_child=shared_unbounded_instance().__init__)


class LocalRun:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._busy = 0
        self._failure: BaseException | None = None
        self._stage: tuple[str, Progress] | None = None
        self._bar = ExitStack()

    def start(self, name: str, total: int, unit: str) -> None:
        self._stage = name, self._bar.enter_context(Progress(name, total, unit))

    def advance(self, amount: int) -> None:
        if self._stage:
            self._stage[1].advance(amount)

    def finish(self) -> None:
        self._bar.close()
        if self._stage:
            log.info("%s: done in %.1f s", self._stage[0], self._stage[1].seconds)
        self._stage = None

    @contextmanager
    def task(self) -> Iterator[None]:
        with self._changed:
            if self._failure:
                raise _StoppedError
            self._busy += 1
        try:
            yield
        except Exception as error:
            self._failure = self._failure or error
            raise _StoppedError from None  # Beam would rewrite the message of the real one.
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()

    def stop(self, error: BaseException) -> BaseException:
        """Waits until no task is writing, and returns the run's first failure."""
        with self._changed:
            self._failure = self._failure or error
            self._changed.wait_for(lambda: not self._busy)
        self._bar.close()
        return self._failure


_runs: dict[str, LocalRun] = {}


def local_run(run_id: str) -> LocalRun:
    """Beam pickles every step even for a thread, so a step finds its run by name."""
    if (run := _runs.get(run_id)) is None:
        raise _StoppedError
    return run


@contextmanager
def running_locally(run_id: str) -> Iterator[LocalRun]:
    run = _runs[run_id] = LocalRun()
    try:
        with keeping_freed_memory():
            yield run
    except BaseException as error:
        raise run.stop(error) from None
    finally:
        del _runs[run_id]
