"""Lists the calls of a recorded run in order, each with what is needed to match it to a new call."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from statereel.model.calls import Call, ModelCall, ToolRun, response_of
from statereel.model.messages import calls_of
from statereel.model.records import Invocation, Snapshot, StoreAccess, Task, UnfinishedStep
from statereel.model.run import Run, TaskPlace
from statereel.model.values import EMPTY_LIST, Ref, Values


@dataclass(eq=False)
class RecordedCall:
    """A call of a model, a tool or a host, with the run and the place in which it was made."""

    run: Run
    call: Call
    place: TaskPlace
    invocation: Invocation
    puts: list[StoreAccess] = field(default_factory=list)
    """What the tool wrote to the long-term store."""
    state: dict[str, Ref] | None = None
    """For a tool result that was taken from the messages: the state that its step began with."""
    was_interrupted: bool = False
    """Whether its task ended with an interrupt."""
    task: Task | None = None
    after: int = -1
    """The index of the last snapshot before its step."""

    @property
    def table(self) -> Values:
        return self.run.table

    @property
    def tool(self) -> ToolRun:
        assert isinstance(self.call, ToolRun)
        return self.call

    @property
    def asks_or_enters(self) -> bool:
        """Whether it is a tool call that raised an interrupt or called a graph."""
        return isinstance(self.call, ToolRun) and bool(self.call.question or self.call.entered)

    @property
    def is_answer(self) -> bool:
        """Whether the call ended in a way that can be replayed: with a result, an error or a cancellation."""
        call = self.call
        return (
            call.was_cancelled
            or response_of(call) is not None
            or call.error is not None
            or (isinstance(call, ModelCall) and call.was_left)
        )


def was_stopped(unfinished: UnfinishedStep) -> bool:
    """Returns whether a miss or a stop ended the step. Unlike a failure or an interrupt, that would not recur."""
    return unfinished.error is not None and not unfinished.error.traceback


def tasks_in(run: Run) -> Iterator[tuple[Snapshot, list[Task], bool]]:
    """Yields `(snapshot, tasks, is_applied)` for each snapshot, and then for any unfinished step after it.

    Tasks that a miss or a stop cut short are left out, since continuing runs them again.
    """
    unfinished_steps: dict[int, list[UnfinishedStep]] = {}
    for unfinished in run.unfinished_steps:
        unfinished_steps.setdefault(unfinished.last, []).append(unfinished)
    for snapshot in run.snapshots:
        yield snapshot, [task for task in snapshot.tasks if not task.reused], True
        for unfinished in unfinished_steps.get(snapshot.index, ()):
            for at, task in unfinished_step_tasks(run, unfinished, finished=True if was_stopped(unfinished) else None):
                yield at, [task], False


def unfinished_step_tasks(
    run: Run, unfinished: UnfinishedStep, finished: bool | None
) -> Iterator[tuple[Snapshot, Task]]:
    """Yields the tasks of an unfinished step: those that finished, those that did not, or with None all of them."""
    for step in unfinished.steps:
        kept = {task_id for task_id, channel, _ in step.saved if not channel.startswith("__")}
        for task in step.tasks:
            if (finished is False or not step.carried) and finished in (None, task.id in kept) and not task.reused:
                yield run.snapshots[step.at], task


def recorded_in(run: Run) -> Iterator[RecordedCall]:
    """Yields the calls of a run, in the order in which they were made."""
    from_messages = _FromMessages(run)
    for snapshot, tasks, is_applied in tasks_in(run):
        for task in tasks:
            yield from _calls_of_task(run, snapshot, task, is_applied)
        if is_applied:
            yield from from_messages.see(snapshot)


def unfinished_calls(run: Run, unfinished: UnfinishedStep) -> list[RecordedCall]:
    """Returns the calls of the tasks that did not finish, except cancelled ones: the stop may have cancelled them."""
    calls = (
        item for pair in unfinished_step_tasks(run, unfinished, finished=False) for item in _calls_of_task(run, *pair)
    )
    return [item for item in calls if not item.call.was_cancelled]


def place_of(snapshot: Snapshot, task: Task | None = None) -> TaskPlace:
    """Returns where a task ran. Without a task, it is the place of the step's reducers."""
    node, send = (task.node, task.send) if task else ("", None)
    return TaskPlace(tuple(snapshot.path), tuple(snapshot.sends), node, send, tuple(snapshot.branch))


def _calls_of_task(run: Run, snapshot: Snapshot, task: Task, is_applied: bool = False) -> Iterator[RecordedCall]:
    place, invocation = place_of(snapshot, task), run.invocations[snapshot.invocation]
    for call in task.all_calls:
        # A trace lacks the other writes of a tool that a model asked for, so `_FromMessages` answers those calls.
        is_in_messages = isinstance(call, ToolRun) and (
            call.args is None or (call.call_id and invocation.kind == "open")
        )
        if not is_in_messages:
            puts = [item for item in task.store if item.tool == call.order and item.is_write]
            after = snapshot.index - 1 if is_applied else snapshot.index
            yield RecordedCall(
                run, call, place, invocation, puts, was_interrupted=bool(task.interrupts), task=task, after=after
            )


class _FromMessages:
    """Rebuilds tool calls from the messages, for an opened thread or an older recording that kept no calls."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._asked: dict[str, dict] = {}
        self._answered: set[str] = set()
        self._states: dict[str | None, dict[str, Ref]] = {}

    def see(self, snapshot: Snapshot) -> Iterator[RecordedCall]:
        run, table = self._run, self._run.table
        invocation, before = run.invocations[snapshot.invocation], self._states.get(snapshot.task, {})
        self._states[snapshot.task] = snapshot.state
        is_opened = invocation.kind == "open"
        if invocation.keeps_calls and not is_opened:
            return
        results, writes = self._results(snapshot, is_opened), _other_writes(snapshot, is_opened)
        if writes and len(results) > 1:
            return  # which of them wrote what is not known
        place = place_of(snapshot)._replace(node="".join(snapshot.nodes[:1]))
        for asked, ref in results:
            args = table.add_json(asked.get("args"))
            call = ToolRun(str(asked.get("name")), args=args, call_id=asked.get("id"), result=ref, sent=writes)
            yield RecordedCall(run, call, place, invocation, state=before)

    def _results(self, snapshot: Snapshot, is_opened: bool) -> list[tuple[dict, Ref]]:
        """Returns the tool calls that this snapshot answers, each with its ToolMessage."""
        ran = {tool.name for task in snapshot.tasks for tool in task.tools if tool.args is None}
        results = []
        for ref, message in _new_messages(self._run.table, snapshot):
            self._asked |= {str(call.get("id")): call for call in calls_of(message)}
            id = str(message.get("tool_call_id"))
            asked = self._asked.get(id)
            if not asked or id in self._answered or snapshot.source == "edit":
                continue
            # An error message may come from a middleware and not the tool, as when the user rejects a call.
            is_the_tools = message.get("status") != "error" if is_opened else asked.get("name") in ran
            if is_the_tools:
                self._answered.add(id)
                results.append((asked, ref))
        return results


def _new_messages(table: Values, snapshot: Snapshot) -> Iterator[tuple[Ref, dict]]:
    for change in snapshot.changes:
        if change.messages:
            added = table.delta(change.before or EMPTY_LIST, change.after or EMPTY_LIST)[1]
            yield from ((ref, table.parsed(ref)) for ref in added if table.kind(ref) == "message")


def _other_writes(snapshot: Snapshot, is_opened: bool) -> list[tuple[str, Ref]]:
    """Returns what the step's tools wrote besides messages. For saved data, that is every other write of the step."""
    if snapshot.source != "step":
        return []
    by_tools = {name for task in snapshot.tasks for tool in task.tools for name in tool.wrote}
    changes = [change for change in snapshot.changes if not change.messages and (is_opened or change.field in by_tools)]
    return [(change.field, write.value) for change in changes for write in change.writes]
