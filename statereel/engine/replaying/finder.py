"""Finds each call's answer: a recorded one, or the person's choice. A call with neither is a miss."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from statereel.adapter.loop import namespace_around
from statereel.adapter.names import NODE_KEY
from statereel.adapter.nodes import send_index
from statereel.adapter.watcher import Missed
from statereel.engine.recording.calls import OpenCall
from statereel.engine.recording.recorder import Recorder
from statereel.engine.replaying.library import Library
from statereel.engine.replaying.reads import ToolReads
from statereel.engine.replaying.recorded import Address, Recorded
from statereel.model.calls import Call, Decided, Miss, ToolRun
from statereel.model.messages import calls_of, messages_in
from statereel.model.records import calls_in, to_json
from statereel.model.run import Run
from statereel.model.values import refs_in

_SETTLING_SECONDS = 120


class Finder:
    def __init__(self, recorder: Recorder, run: Run, library: Library, decided: list[Decided], accept: bool) -> None:
        """With `accept`, a miss takes the nearest answer that is left."""
        self.recorder, self.run, self.library = recorder, run, library
        self._decided, self._accept = list(decided), accept
        self._miss: Miss | None = None

    @property
    def miss(self) -> Miss | None:
        """The first one, with the choices that no call has used yet."""
        return self._miss and replace(self._miss, decided=self._decided)

    @contextmanager
    def working_on(self, opened: OpenCall) -> Iterator[None]:
        """Raised into the graph, a fault of ours would pass for the model's or the tool's, and start a fallback."""
        try:
            with self.recorder.lock:
                yield
        except Exception as error:
            self.recorder.failed(error)
            raise self.missed(opened) from None

    def find(self, opened: OpenCall, reads: ToolReads | None = None) -> Recorded | None:
        """Marks the call as answered. None where it is to be made for real."""
        found = self._answer(opened, reads)
        if found:
            opened.call.answered = "typed" if found.call.answered == "typed" else "recorded"
        return found

    def _answer(self, opened: OpenCall, reads: ToolReads | None) -> Recorded | None:
        call, table, address = opened.call, self.run.table, self.address(opened)
        if found := self.library.take(table, call, address, fits=lambda item: not (reads and reads.changed(item))):
            return found
        if decided := self._take_decided(call):
            if decided.how == "live":
                return None
            return Recorded(self.run, replace(decided.call, answered=decided.how), address, self.run.invocations[-1])
        if opened.use and opened.use.is_refused_by_its_schema():
            return None
        if self._accept and (found := self.library.take_nearest(table, call, address.node)):
            return found
        self._miss = self._miss or self._explained(opened, address.node, reads)
        raise self.missed(opened)

    def _take_decided(self, call: Call) -> Decided | None:
        for decided in self._decided:
            if self._is_about(decided.call, call):
                self._decided.remove(decided)
                return decided
        return None

    def _is_about(self, chosen: Call, call: Call) -> bool:
        """Of two calls in the history that differ only in an id or a time, a choice is for the one that was shown."""
        table = self.run.table
        if self.library.key(table, chosen) != self.library.key(table, call):
            return False
        if not isinstance(chosen, ToolRun) or not isinstance(call, ToolRun) or chosen.args == call.args:
            return True
        history = {asked.get("id") for message in self.messages() for asked in calls_of(message)}
        return call.call_id in (None, chosen.call_id) or call.call_id not in history

    def messages(self) -> list[dict[str, Any]]:
        """Those in the state of each graph that is under way."""
        refs = [ref for snapshot in self.recorder.position.latest.values() for ref in snapshot.state.values()]
        return [message for ref in refs for message in messages_in(self.run.table, ref)]

    def is_chosen_live(self, tool: str) -> bool:
        chosen = [item.call for item in self._decided if item.how == "live"]
        return any(isinstance(call, ToolRun) and call.name == tool for call in chosen)

    def address(self, opened: OpenCall) -> Address:
        for lane in list(self.recorder.lanes.values()):
            if task := lane.loop.find_task(opened.task.record.id):
                return Address(tuple(lane.address.path), tuple(lane.address.sends), task.name, send_index(task))
        return Address(path=(), sends=(), node=str(opened.metadata.get(NODE_KEY, "")), send=None)

    def _explained(self, opened: OpenCall, node: str, reads: ToolReads | None) -> Miss:
        call, table = opened.call, self.run.table
        nearest = self.library.nearest(table, call, node)
        if nearest is None:
            return Miss(node, wanted=replace(call))
        miss = Miss(node, wanted=replace(call), reason="differs", nearest=nearest.call)
        if self.library.asks_the_same(table, call, nearest):
            miss.changed = reads.changed(nearest) if reads else {}
            miss.reason = "reads" if miss.changed else "repeated"
        read_then = [then for then, _ in miss.changed.values() if then]
        table.take(nearest.table, [*refs_in(to_json(nearest.call).decode()), *read_then])
        return miss

    def missed(self, opened: OpenCall) -> Missed:
        """Marks the tasks around the call, so that their steps are not applied even if a node catches this."""
        recorder, deadline = self.recorder, time.monotonic() + _SETTLING_SECONDS
        ending: OpenCall | None = opened
        while ending:
            ending.task.has_missed = True
            recorder.under_way.discard(ending)
            ending = ending.outer
        for _, task_id in calls_in(namespace_around(opened.metadata)):
            recorder.open_task(task_id).has_missed = True
        return Missed(lambda: not recorder.under_way or time.monotonic() > deadline)
