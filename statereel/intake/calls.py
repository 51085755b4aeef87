"""Stores one call of a recorded program: in the run of its thread, and numbered as that run goes on."""

import time
from collections.abc import Callable
from dataclasses import replace

from statereel import notices
from statereel.checks import by_severity
from statereel.checks.checker import Checker
from statereel.errors import Refused, StoreError
from statereel.intake.found import as_unseen, is_known, with_routes_of
from statereel.intake.placing import NotYet, place_for
from statereel.model.events import Began, Ended, Event
from statereel.model.naming import prompt_in
from statereel.model.records import Failure, Halt, Outcome, Snapshot, Task
from statereel.model.run import Run
from statereel.store import Store
from statereel.store.runs import new_run

_WAIT_SECONDS = 3


class Call:
    def __init__(self, began: Began, open_store: Callable[[str | None], Store]) -> None:
        self.began, self._open_store = began, open_store
        self.run: Run | None = None
        self.has_ended = self.is_finished = self.is_waiting = False
        self._events: list[Event] = []
        self._indexes: dict[int, int] = {}
        """For each snapshot as the call counts it, its index in the run."""
        self._earlier_tasks: dict[str, Task] = {}
        self._checker: Checker | None = None
        self._trouble: Failure | None = None
        self._is_marked = False
        self._waits_until = time.monotonic() + _WAIT_SECONDS

    def add(self, event: Event) -> None:
        self.has_ended = self.has_ended or isinstance(event.record, Ended)
        if self._trouble is None:
            self._events.append(event)

    def store_news(self, may_wait: bool) -> None:
        self.is_waiting, had_run = False, self.run is not None
        may_wait = may_wait and time.monotonic() < self._waits_until
        try:
            if self._events:
                self._store_events(self._open_store(self.began.home), may_wait)
        except NotYet:
            self.is_waiting = True
            if notices.is_an_intake_starting():
                self._waits_until = time.monotonic() + _WAIT_SECONDS
        except Exception as error:
            self._give_up(error)
            self.run = self.run if had_run else None  # it was rolled back
        if self._trouble and self.run and not self._is_marked:
            self._mark_incomplete(self.run, self._trouble)
        self.is_finished = self.has_ended and not self._events and (self._is_marked or not (self._trouble and self.run))

    def _give_up(self, error: Exception) -> None:
        if isinstance(error, Refused):
            cause = str(error)
        else:
            cause = f"Storing failed with a {type(error).__name__} of statereel's own. Please report this."
        notices.say(f"{cause} The program goes on, and its recording is incomplete.")
        self._trouble = Failure("Incomplete", f"This recording is incomplete. {cause}", advice="The program went on.")
        self._events = []

    def _mark_incomplete(self, run: Run, trouble: Failure) -> None:
        """Tried until it works: a full disk takes this no more than it did the snapshot."""
        try:
            store = self._open_store(self.began.home)
            store.set_outcome(store.load(run.id), Outcome("stopped", error=trouble))
            self._is_marked = True
        except StoreError:
            pass
        except Refused:  # it is gone
            self._is_marked = True

    def _store_events(self, store: Store, may_wait: bool) -> None:
        with store.at_once():
            if self.run is None:
                self.run = self._begin(store, may_wait)
                self._checker = Checker(store, self.run)
            run, events, self._events = self.run, self._events, []
            for _, record, nodes in events:
                run.table.add_nodes(nodes)
                if isinstance(record, Snapshot):
                    self._add_snapshot(store, run, record)
                elif isinstance(record, Ended):
                    self._end(store, run, record)

    def _begin(self, store: Store, may_wait: bool) -> Run:
        began, invocation = self.began, self.began.invocation
        place = place_for(store, began, may_wait)
        if place is None:
            run = new_run(began.graph)
            run.thread, run.name = began.thread, began.test[-200:]
            run.table.add_nodes(self._events[0].nodes)
            if began.restored is None and invocation.kind == "turn":
                invocation.kind = "start"
            run.prompt = prompt_in(run.view(invocation.input), run.target_info(invocation).graph)[:200]
            run.invocations.append(invocation)
            store.create(run)
            return run
        run = store.claim(place.run, place.at, place.cause, by_program=True)
        halt = run.halt_at(place.at) if invocation.kind != "turn" else None
        self._earlier_tasks = {task.id: task for step in (halt.steps if halt else ()) for task in step.tasks}
        invocation.first = len(run.snapshots)
        run.table.add_nodes(self._events[0].nodes)
        store.add_record(run, invocation)
        store.set_outcome(run, Outcome("running"))
        return run

    def _add_snapshot(self, store: Store, run: Run, snapshot: Snapshot) -> None:
        counted = snapshot.index
        if snapshot.edit:
            before = self._before(run, snapshot)
            if snapshot.edit.origin != "unseen":
                snapshot = with_routes_of(before, snapshot)
            elif before and is_known(before, snapshot):
                self._indexes[counted] = before.index
                return
            else:
                snapshot = as_unseen(run, before, snapshot, self.began.restored)
        snapshot.tasks = [replace(self._resumed(task, has_result=True), id="") for task in snapshot.tasks]
        snapshot.index = self._indexes[counted] = len(run.snapshots)
        snapshot.invocation = len(run.invocations) - 1
        store.add_snapshot(run, snapshot)
        self._check(lambda checker: checker.see(snapshot))

    def _before(self, run: Run, snapshot: Snapshot) -> Snapshot | None:
        earlier = run.indexes_in(snapshot.task, end=len(run.snapshots))
        return run.snapshots[earlier[-1]] if earlier else None

    def _resumed(self, task: Task, has_result: bool) -> Task:
        return task.after(self._earlier_tasks.get(task.id), has_result)

    def _end(self, store: Store, run: Run, ended: Ended) -> None:
        halt = ended.halt
        if halt is None and ended.outcome.error:
            halt = Halt(0, error=ended.outcome.error)
        if halt:
            halt.last = len(run.snapshots) - 1
            for step in halt.steps:
                step.at = self._indexes[step.at]
                step.tasks = [self._resumed(task, has_result=bool(task.writes)) for task in step.tasks]
            store.add_record(run, halt)
        store.set_outcome(run, ended.outcome)
        self._check(lambda checker: store.set_tally(run.id, by_severity(checker.findings())))

    def _check(self, action: Callable[[Checker], None]) -> None:
        try:
            if self._checker:
                action(self._checker)
        except Exception:
            self._checker = None  # the recording must not suffer; checking the stored run raises it again
