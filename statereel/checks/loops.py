"""An agent that goes round in circles."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from statereel.checks.check import Check
from statereel.checks.following import Follower, is_handed_in, place_of
from statereel.checks.lanes import Lane
from statereel.checks.reading import new_messages
from statereel.model.jsontext import brief
from statereel.model.messages import Message, calls_of
from statereel.model.records import Change, Finding, Snapshot
from statereel.model.run import Run
from statereel.model.values import Ref, address

_Call = tuple[str, str]
"""A tool's name, and its arguments as JSON."""
_sorted_json = json.JSONEncoder(sort_keys=True).encode
_TIMES = 3
_FIX = """# Say in the result what to do next, and cap the calls.
create_agent(model, tools, middleware=[ToolCallLimitMiddleware(run_limit=5)])"""


@dataclass
class _Rounds:
    calls: dict[str, _Call] = field(default_factory=dict)
    """Those of the latest round, by id."""
    # How many rounds running a call has had the same result: up to the last round, and with this one.
    earlier: dict[str, int] = field(default_factory=dict)
    now: dict[str, int] = field(default_factory=dict)

    def read(self, message: Message) -> _Call | None:
        """The call, if this is its result once too often."""
        if message["type"] == "human":
            self.earlier, self.now = {}, {}  # a person asking again is no loop
        elif asked := calls_of(message):
            self.earlier, self.now = self.now, {}
            self.calls = {
                str(call.get("id")): (str(call.get("name")), _sorted_json(call.get("args"))) for call in asked
            }
        elif message["type"] == "tool" and (call := self.calls.get(str(message.get("tool_call_id")))):
            key = address(ascii((call, str(message["content"]))))  # a result may be large
            self.now[key] = self.earlier.get(key, 0) + 1
            if self.now[key] == _TIMES:
                return call
        return None

    def copy(self) -> "_Rounds":
        return _Rounds(calls=dict(self.calls), earlier=dict(self.earlier), now=dict(self.now))


@dataclass
class _WholeList(Follower):
    rounds: _Rounds = field(default_factory=_Rounds)
    repeats: list[tuple[_Call, str | None]] = field(default_factory=list)

    def restart(self) -> None:
        self.rounds, self.repeats = _Rounds(), []

    def read(self, ref: Ref, message: Message) -> None:
        if call := self.rounds.read(message):
            self.repeats.append((call, message["id"]))


@dataclass
class RepeatedToolCall(Check):
    lanes: dict[int, _Rounds] = field(default_factory=dict)
    handed_in: dict[str, _WholeList] = field(default_factory=dict)
    told: dict[str, tuple[int, Finding]] = field(default_factory=dict)
    """Each call once, in the lane that began first."""

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterable[Finding]:
        for change in snapshot.changes:
            if change.messages:
                for call, message_id in self._repeats(run, snapshot, lane, change):
                    if str(call) not in self.told or lane.first < self.told[str(call)][0]:
                        self.told.pop(str(call), None)
                        self.told[str(call)] = lane.first, _finding(snapshot, change, call, message_id)
        return ()

    def _repeats(self, run: Run, snapshot: Snapshot, lane: Lane, change: Change) -> list[tuple[_Call, str | None]]:
        rounds = self.lanes.get(lane.first)
        if change.after and is_handed_in(snapshot, change) and not (rounds and rounds.calls):
            whole = self.handed_in.setdefault(place_of(snapshot, change), _WholeList())
            whole.move_to(run.table, change.after)
            self.lanes[lane.first] = whole.rounds.copy()
            return whole.repeats
        if rounds is None:
            rounds = self.lanes[lane.first] = _Rounds()
        return [(call, message["id"]) for _, message in new_messages(run, change) if (call := rounds.read(message))]

    def end_lane(self, lane: Lane) -> Iterable[Finding]:
        self.lanes.pop(lane.first, None)
        return ()

    def conclude(self, run: Run) -> Iterator[Finding]:
        return (finding for _, finding in self.told.values())


def _finding(snapshot: Snapshot, change: Change, call: _Call, message_id: str | None) -> Finding:
    text = (
        f"{call[0]} was called {_TIMES} times running with {brief(json.loads(call[1]), 60)}, and gave the same "
        "result each time."
    )
    node = next((write.node for write in change.writes), None)
    return Finding(
        "repeated-tool-call", "warning", snapshot.index, change.field, node, text, _FIX, message_id, str(call)
    )
