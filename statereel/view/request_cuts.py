"""Finds the steps at which a node sent less of its history than before, although the state kept it."""

from itertools import chain
from typing import TypedDict

from statereel.model.records import Snapshot, Task
from statereel.model.sent_messages import MessageFacts, histories_of
from statereel.model.values import Ref, Values

_SHORTEST_HISTORY = 2


class RequestCut(TypedDict):
    """What a request lost of the messages that its node sent the time before."""

    dropped: int
    shortened: int
    repeats: int
    """How many of the node's next requests in a row were cut too, as with a sliding window. They get no mark."""


class RequestCuts:
    """Is shown each snapshot in turn. A request that only grew costs no more than its new messages."""

    def __init__(self, table: Values) -> None:
        self._table, self._facts = table, MessageFacts(table)
        self._latest: dict[str | None, Snapshot] = {}
        self._sent: dict[tuple[str | None, str, int | None], tuple[Ref, RequestCut | None]] = {}
        """For each node, its latest request and the cut that it is part of."""
        self.found: list[tuple[int, int, int, RequestCut]] = []
        """Each cut's snapshot, the number of messages in the state, the number that were sent, and the cut."""

    def see(self, snapshot: Snapshot, unfinished: list[Task]) -> None:
        """Looks at the step that made this snapshot, and at the tasks after it that did not finish."""
        before = self._latest.get(snapshot.task, snapshot)
        self._latest[snapshot.task] = snapshot
        for tasks, start in ((snapshot.tasks, before), (unfinished, snapshot)):
            for task in tasks:
                if task.calls and task.calls[-1].within is None:
                    self._see_task(snapshot, task, start)

    def _see_task(self, snapshot: Snapshot, task: Task, before: Snapshot) -> None:
        # Calls that prepare the real one, such as one for a summary, come first.
        messages = (task.calls[-1].original or task.calls[-1]).messages
        key = snapshot.task, task.node, task.send
        earlier, streak = self._sent.get(key, (None, None))
        if self._table.kind(messages) != "list":
            return
        self._sent[key] = messages, None
        if earlier and self._table.appended(earlier, messages) is not None:
            return
        sent = self._conversation(messages)
        expected = self._conversation(earlier) if earlier else None
        if expected is not None and sent[: len(expected)] == expected:
            return
        held = list(histories_of(self._table, task, before).values())
        longest = max(held, key=len, default=[])
        if expected is None and not (len(sent) >= _SHORTEST_HISTORY and any(sent[-1] in history for history in held)):
            return  # its first request, which is no conversation from the state
        if expected is None:
            expected = next(history for history in held if sent[-1] in history)
        if len(expected) < _SHORTEST_HISTORY or not (cut := self._cut(expected, sent, held)):
            return
        if streak:
            streak["repeats"] += 1
        else:
            self.found.append((snapshot.index, len(longest), len(sent), cut))
        self._sent[key] = messages, streak or cut

    def _conversation(self, messages: Ref) -> list[Ref]:
        items = self._table.items(messages)
        return items[1:] if items and self._facts.is_system[items[0]] else items

    def _cut(self, expected: list[Ref], sent: list[Ref], held: list[list[Ref]]) -> RequestCut | None:
        facts = self._facts
        origins, dropped = facts.pair_requests(sent, expected)
        dropped = [ref for ref in dropped if not facts.is_system[ref]]
        shortened = [
            origin
            for ref, origin in zip(sent, origins, strict=True)
            if origin and origin != ref and facts.mark(ref, origin) == "shortened"
        ]
        lost = dropped + shortened
        if not any(ref in history for ref in lost[-1:] for history in held):
            # A note that ends each request was never in the state, and what the state lost is a cut of the state.
            if lost in ([], expected[-1:]):
                return None
            kept = facts.pair(lost, list(chain(*held))).origins
            whole = {
                ref for ref, origin in zip(lost, kept, strict=True) if origin and facts.reads_the_same(ref, origin)
            }
            dropped, shortened = ([ref for ref in refs if ref in whole] for refs in (dropped, shortened))
        return RequestCut(dropped=len(dropped), shortened=len(shortened), repeats=0) if dropped or shortened else None
