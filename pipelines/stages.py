"""What a stage is, and how it becomes part of a Beam graph.

Stages form one chain. Between two of them flows a single element, which says only "go on":

    plan (one worker) -> GroupByKey, to spread the tasks -> work -> GroupByKey -> conclude (one worker)

Concluding stores the stage's small outcome, which later stages read. So the graph needs no side
input, no tagged output and no second leaf, none of which Beam's Dask runner handles.

A stage whose outcome is stored does nothing. That is how a rerun skips it, and it also makes it safe
for a runner that has lost a worker to repeat old tasks.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import apache_beam as beam
from apache_beam.metrics import Metrics

from gramloom.pipelines import scratch
from gramloom.pipelines.context import Context, reconcile
from gramloom.pipelines.running.overhead import StatelessDoFn
from gramloom.schemas.manifest import Shard
from gramloom.schemas.record import Record
from gramloom.storage.locations import Location

log = logging.getLogger(__name__)

Keyed = tuple[int, Any]
"""Every element inside a stage."""

END_MARK = -1
"""The key of an element that goes with the tasks, so that a stage with none still concludes."""


class Outcome(Record):
    """What a finished stage leaves for later ones. It is small: the data itself is in files."""

    shards: Sequence[Shard] = ()
    scratch_files: Sequence[str] = ()  # Below the stage's folder.


Item = TypeVar("Item")
Result = TypeVar("Result")
Out = TypeVar("Out", bound=Outcome, covariant=True)


class Plan(NamedTuple, Generic[Item]):
    """A task for each item. `total` is what their calls to `advance` add up to."""

    items: Sequence[Item]
    total: int
    unit: str = "parts"


def stages_folder(context: Context) -> Location:
    return context.scratch / "stages"


def status_file(context: Context) -> Location:
    """One line on what a cluster is doing, for the driver's log."""
    return context.scratch / f"status-{context.run_id}"


@dataclass(frozen=True)
class Stage(Generic[Out]):
    """A step that one worker does. Subclasses name the stages that they read as fields."""

    context: Context
    title: ClassVar[str]
    outcome_type: ClassVar[type[Outcome]] = Outcome

    @property
    def name(self) -> str:
        return self.title

    @property
    def folder(self) -> Location:
        return stages_folder(self.context) / self.name.replace(" ", "-")

    @property
    def outcome_file(self) -> Location:
        return self.folder / "outcome"

    def scratch_path(self, name: object) -> str:
        """A name in the stage's folder, as a path below the scratch folder."""
        return (self.folder / str(name)).path.removeprefix(f"{self.context.scratch.path}/")

    def conclude(self, results: list[Any]) -> Out:
        """Runs on one worker, with the results of the stage's tasks in order."""
        raise NotImplementedError

    def outcome(self) -> Out:
        stored = bytes(scratch.load(self.outcome_file))
        return self.outcome_type.model_validate_json(stored)  # type: ignore[return-value]

    def is_done(self) -> bool:
        return self.outcome_file.exists()

    def store(self, outcome: Outcome) -> None:
        start = len(self.folder.path) + 1
        files = [file.path[start:] for file in self.folder.files() if file.base_name[0] != "."]
        outcome = outcome.model_copy(update={"scratch_files": files})
        scratch.save(self.outcome_file, outcome.model_dump_json().encode())

    def expand(self, ready: beam.PCollection) -> beam.PCollection:
        return ready | "Conclude" >> step(self.context, self._conclude_alone)

    def _conclude_alone(self, ready: Keyed) -> list[Keyed]:
        if not self.is_done():
            self.store(self.conclude([]))
        return [ready]

    def advance(self, amount: int = 1) -> None:
        """Counts work done, for the progress bar and in the runner's metrics."""
        Metrics.counter("gramloom", self.name).inc(amount)
        if local := self.context.local:
            local.advance(amount)


@dataclass(frozen=True)
class MapStage(Stage[Out], Generic[Item, Result, Out]):
    """A stage of tasks that run side by side. A runner may repeat any of them."""

    def plan(self) -> Plan[Item]:
        raise NotImplementedError

    def work(self, item: Item) -> Result:
        raise NotImplementedError

    def expand(self, ready: beam.PCollection) -> beam.PCollection:
        tasks = ready | "Plan" >> step(self.context, self._plan)
        return (
            self.expand_tasks(tasks)
            | "Collect" >> beam.GroupByKey()
            | "Conclude" >> step(self.context, self._conclude)
        )

    def expand_tasks(self, tasks: beam.PCollection) -> beam.PCollection:
        """Numbered items in; `(0, (number, result))` out."""
        return tasks | "Spread" >> beam.GroupByKey() | "Work" >> step(self.context, self._work)

    def tasks(self) -> tuple[Plan[Any], int | None]:
        """The plan, and how many results must come of it, if that is known."""
        plan = self.plan()
        return plan, len(plan.items)

    def _plan(self, _: Keyed) -> list[Keyed]:
        if self.is_done():
            self._report(f"{self.name}: kept from an earlier run")
            return [(END_MARK, None)]
        plan, expected = self.tasks()
        if local := self.context.local:
            local.start(self.name, plan.total, plan.unit)
        else:
            self._report(f"{self.name}: started, with {plan.total:,} {plan.unit} to do")
        return [*enumerate(plan.items), (END_MARK, expected)]

    def _work(self, task: tuple[int, Iterable[Any]]) -> list[Keyed]:
        number, (item, *_) = task
        if number == END_MARK:
            return [(0, (END_MARK, item))]
        return [] if self.is_done() else [(0, (number, self.work(item)))]

    def _conclude(self, collected: tuple[int, Iterable[Keyed]]) -> list[Keyed]:
        if not self.is_done():
            results = dict(collected[1])
            if (expected := results.pop(END_MARK)) is not None:
                reconcile(f"results of {self.name}", expected, len(results))
            self.store(self.conclude([results[number] for number in sorted(results)]))
        self.tidy()
        if local := self.context.local:
            local.finish()
        return [(0, None)]

    def tidy(self) -> None:
        """Deletes what only this stage's tasks needed."""

    def _report(self, line: str) -> None:
        log.info("%s", line)
        if not self.context.in_driver:
            status_file(self.context).write(line.encode())


class RunStage(beam.PTransform):  # type: ignore[misc]
    """The "go on" element in; the same out, once the stage's outcome is stored."""

    def __init__(self, stage: Stage[Outcome]) -> None:
        super().__init__(stage.name.capitalize())
        self._stage = stage

    def expand(self, ready: beam.PCollection) -> beam.PCollection:
        return self._stage.expand(ready)


def step(
    context: Context, function: Callable[[Any], list[Any]], output: object = Keyed
) -> beam.PTransform:
    """`FlatMap`, with each call as one task of the run."""
    return beam.ParDo(_Step(context, function)).with_output_types(output)


class _Step(StatelessDoFn):
    def __init__(self, context: Context, function: Callable[[Any], list[Any]]) -> None:
        self._context, self._function = context, function

    def process(self, element: Any) -> Iterator[Any]:
        with self._context.task():
            outputs = self._function(element)
        yield from outputs
