"""What was done to a run, in order, as a replay of the whole run has to do it again."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from statereel.engine.driving.driver import Cut
from statereel.engine.driving.standing import live_snapshots
from statereel.engine.replaying.recorded import was_cut
from statereel.model.records import Halt, Invocation, Snapshot
from statereel.model.requests import Options
from statereel.model.run import Run


@dataclass
class Stretch:
    """One invocation, joined with those that only took it up again, and the edits before and after it."""

    invocation: Invocation
    made: list[int] = field(default_factory=list)
    """The indexes of the snapshots that the graph made."""
    unseen: list[Snapshot] = field(default_factory=list)
    """State that a recorded program was not seen to make."""
    edits: list[Snapshot] = field(default_factory=list)
    retries: int = 0
    """How often it was continued after a failure."""

    def add(self, run: Run, indexes: list[int]) -> None:
        for index in indexes:
            edit = run.snapshots[index].edit if run.outline[index].has_edit else None
            if edit is None:
                self.made.append(index)
            elif edit.origin == "person":
                self.edits.append(run.snapshots[index])
            elif edit.origin != "fork":
                self.unseen.append(run.snapshots[index])


class Script:
    def __init__(self, run: Run, options: Options) -> None:
        self._run, self._options = run, options

    def stretches(self) -> list[Stretch]:
        indexes: dict[int, list[int]] = defaultdict(list)
        for index, item in enumerate(self._run.outline):
            indexes[item.invocation].append(index)
        stretches: list[Stretch] = []
        for number, invocation in enumerate(self._run.invocations):
            if not stretches or not self._takes_up(invocation, stretches[-1]):
                stretches.append(Stretch(invocation))
            elif self._has_failed(invocation.first - 1):
                stretches[-1].retries += 1
            stretches[-1].add(self._run, indexes[number])
        return stretches

    def _takes_up(self, invocation: Invocation, stretch: Stretch) -> bool:
        """Whether it went on, with nothing changed, from a place where a replay need not stop."""
        first, last = stretch.invocation, invocation.first - 1
        if invocation.kind == first.kind == "resume" and (invocation.first, invocation.input) == (
            first.first,
            first.input,
        ):
            # The answer was given again, since the first time replay asked before it entered the subagent's tool.
            return any(halt.miss and halt.miss.reason == "enters" for halt in self._halts_at(last))
        if invocation.kind != "continue" or first.kind == "attach" or self._run.outline[last].has_edit:
            return False
        if (invocation.context, invocation.config, invocation.target) != (first.context, first.config, first.target):
            return False
        halts = self._halts_at(last)
        if self._has_failed(last) or (halts and was_cut(halts[-1])):
            return True
        return not self._halted_by_itself(last) and any(map(self._options.replays_tool, self.tools_around(last)))

    def runs_the_graph(self, stretch: Stretch) -> bool:
        invocation = stretch.invocation
        if invocation.kind == "continue":
            return bool(stretch.made) or self._halted_by_itself(invocation.first - 1)
        return invocation.kind != "attach"

    def cut(self, made: list[int]) -> Cut | None:
        """Where it was left by a pause, a branch or a stop; None if it came to an end of its own."""
        if not made or self._halted_by_itself(made[-1]):
            return None
        last = self._run.outline[made[-1]]
        counts = Counter(self._run.outline[index].task for index in made)
        if last.task is None:
            return Cut(own=counts[None], inner={}) if last.next else None
        under_way = [item for item in live_snapshots(self._run, made[-1]) if item.task and counts[item.task]]
        callers = {item.parent_task for item in under_way}
        innermost = [item for item in under_way if item.task not in callers]
        inner = {(tuple(item.path), tuple(item.sends)): counts[item.task] for item in innermost}
        return Cut(own=counts[None], inner=inner)

    def tools_around(self, index: int) -> set[str]:
        """The tools whose subagent this snapshot is in."""
        namespace = self._run.outline[index].task
        if namespace is None:
            return set()
        tools = [tool for task in self._run.all_tasks() for tool in task.tools]
        return {tool.name for tool in tools if namespace.startswith(tuple(tool.entered))}

    def _halts_at(self, index: int) -> list[Halt]:
        return [halt for halt in self._run.halts if halt.last == index]

    def _has_failed(self, index: int) -> bool:
        halts = self._halts_at(index)
        return any(halt.error and not was_cut(halt) for halt in halts) and not any(halt.interrupts for halt in halts)

    def _halted_by_itself(self, index: int) -> bool:
        """With a failure or a question."""
        halts = [halt for halt in self._halts_at(index) if not halt.is_carried and not was_cut(halt)]
        return any(halt.error or halt.interrupts for halt in halts)
