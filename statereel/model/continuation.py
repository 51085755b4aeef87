"""The rules for continuing from a snapshot, shared by the app, the command line and Python.

They say what is replayed by default, what a run may touch (`RunPolicy`), and where continuing differs from a plain
LangGraph thread. docs/editing.md has the reasons for those differences.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from statereel.model.calls import ReplayMode
from statereel.model.records import Invocation, Snapshot, UnfinishedStep, calls_in
from statereel.model.requests import Options
from statereel.model.run import Run

MESSAGE_FILE_CHECKPOINT = "00000000-0000-6000-8000-000000000000"
"""The checkpoint id of each snapshot of a message file, which does not say where its graph stood."""


@dataclass(frozen=True)
class RunPolicy:
    """What kind of run an invocation or an edit belongs to, and what it may touch.

    `Session.policy` works it out before the graph is built. The execution and replay code then asks this object.
    """

    replays_models: bool = False
    replays_tools: bool = False
    """HTTP requests, connections and programs count as tools."""
    live: frozenset[str] = frozenset()
    """The tools, hosts and programs that are called for real even while tools are replayed."""
    is_whole_replay: bool = False
    """It is part of the replay of a whole run, which passes on the recorded inputs and ids unchanged."""
    is_opened: bool = False
    """The run was read from saved data, such as a checkpoint database or a message file."""
    is_traced: bool = False
    """The run began as a call that the user's own program made."""
    has_foreign_data: bool = False
    """Its values came from a file or a database, so they may be deserialized only as classes that the graph names."""
    is_rerun: bool = False
    """The steps that it runs may have run before, as when it continues from an earlier snapshot."""
    has_store_overlay: bool = False
    """The graph's own store and checkpointer are only read. Writes to the store are kept with the run."""

    @classmethod
    def for_calls(cls, options: Options) -> Self:
        """Returns a policy that only says which calls are replayed, for code that runs outside any invocation."""
        return cls(options.replays_models, options.replays_tools, frozenset([*options.live, *options.also_live]))

    def with_live(self, names: list[str]) -> Self:
        """Returns a copy that also calls these tools, hosts and programs for real."""
        return replace(self, live=self.live.union(names))

    @property
    def replays_anything(self) -> bool:
        return self.replays_models or self.replays_tools

    def replays_tool(self, name: str) -> bool:
        """Returns whether this tool, host or program must not be called for real."""
        return self.replays_tools and name not in self.live

    @property
    def keeps_supplied_store(self) -> bool:
        """Whether the graph's next run starts with what this one leaves in the store that statereel supplies."""
        return not self.is_whole_replay


def was_opened(run: Run) -> bool:
    """Returns whether the run was read from saved data, such as a checkpoint database or a message file."""
    return run.invocations[0].kind == "open"


def was_traced(run: Run) -> bool:
    """Returns whether the run began as a call that the user's own program made, on this machine or another."""
    return run.invocations[0].watched


def holds_foreign_data(run: Run) -> bool:
    """Returns whether the run came from a file or a database, or is the replay of a run that did."""
    return run.invocations[0].foreign or run.invocations[0].has_foreign_data


def is_experiment(run: Run) -> bool:
    """Returns whether the run is a branch, a replay, or not statereel's own. Those never write the graph's store."""
    return run.parent is not None or any(
        item.is_shielded or item.watched or item.foreign or item.kind == "open" for item in run.invocations
    )


def _last_call(run: Run) -> Invocation:
    """Returns the run's latest invocation, skipping those that only attached a graph for an edit."""
    return next((item for item in reversed(run.invocations) if item.kind != "attach"), run.invocations[-1])


def would_rerun(run: Run, at: int) -> bool:
    """Returns whether the steps after snapshot `at` may have run before: in this run, its parent, or elsewhere."""
    last = _last_call(run)
    if at != len(run.snapshots) - 1 or last.watched or last.foreign or last.kind in ("open", "attach"):
        return True
    is_only_edited = run.parent and all(item.source == "edit" for item in run.outline[run.parent.at + 1 :])
    return bool(is_only_edited) and last.first <= at


def default_replay(run: Run, is_rerun: bool) -> ReplayMode | None:
    """Returns what is replayed by default: the same as in the run's last call, and for a rerun the tools as well."""
    last = _last_call(run).replay
    if not is_rerun:
        return last
    return "all" if last in ("models", "all") else "tools"


def default_live(run: Run, is_rerun: bool) -> list[str]:
    """Returns the live names to use by default. Permission to make a real call does not extend to making it again."""
    last = _last_call(run)
    return [] if is_rerun or last.foreign else last.live  # a file never decides what is called for real


def thread_id_of(run: Run) -> str:
    """Returns the thread id that statereel gives the graph. A branch, a replay and a .reel file all keep it."""
    return next((item.thread_id for item in reversed(run.invocations) if item.thread_id), run.tree)


def is_deferred(trigger: Any) -> bool:
    """Returns whether a trigger is that of a `defer=True` node: a pair of a value and whether the node is due."""
    return isinstance(trigger, list | tuple) and len(trigger) == 2 and isinstance(trigger[1], bool)


# Where continuing differs from a plain LangGraph thread


def departures(run: Run, snapshot: Snapshot) -> list[str]:
    """Returns a sentence for each way in which continuing here differs from a plain LangGraph thread."""
    return [*run_departures(run).get(snapshot.index, []), *own_departures(snapshot)]


def own_departures(snapshot: Snapshot) -> list[str]:
    """Returns the departures that depend only on the snapshot itself."""
    if snapshot.checkpoint and snapshot.checkpoint.restarts:
        return ["This graph keeps no checkpoints in the run, so continuing starts it from its input."]
    return []


def run_departures(run: Run) -> dict[int, list[str]]:
    """Returns, by snapshot index, the departures that depend on what the run did later. It reads no snapshot."""
    found: dict[int, list[str]] = {}
    for at, text in (*_after_unfinished_steps(run), *_in_subgraphs(run)):
        if text not in found.setdefault(at, []):
            found[at].append(text)
    return found


def _after_unfinished_steps(run: Run) -> Iterator[tuple[int, str]]:
    for earlier, unfinished in zip([None, *run.unfinished_steps], run.unfinished_steps, strict=False):
        was_answered = earlier is not None and earlier.last == unfinished.last and _asks_again(run, earlier, unfinished)
        if was_answered and unfinished.error:
            yield (
                unfinished.last,
                "A new answer here replaces the one that failed. LangGraph would use the first again.",
            )
        elif was_answered:
            text = (
                "Continuing with no answer asks this again. After Command(resume=value), LangGraph's invoke(None) may "
                "instead give this question the answer that the one before it used."
            )
            yield unfinished.last, text
        for step in unfinished.steps:
            for task in step.tasks:
                if task.error and task.writes:
                    text = (
                        f"The router after {task.node} raised. Continuing here runs both again. LangGraph's "
                        f"invoke(None) would keep what {task.node} wrote, and skip the router and the nodes that it "
                        "would choose."
                    )
                    yield step.at, text


def _asks_again(run: Run, earlier: UnfinishedStep, unfinished: UnfinishedStep) -> bool:
    """Returns whether an answer was given at this snapshot, and the same step then failed or asked something else."""
    if not earlier.interrupts or not any(
        i.kind == "resume" and i.first == unfinished.last + 1 for i in run.invocations
    ):
        return False
    before = {item.id: item.value for item in earlier.interrupts}
    return bool(unfinished.error) or any(before.get(item.id) != item.value for item in unfinished.interrupts)


def _in_subgraphs(run: Run) -> Iterator[tuple[int, str]]:
    newest = {entry.task: index for index, entry in enumerate(run.outline) if entry.task}
    # A subgraph that keeps its own history has no task id in its namespace.
    own_history = {task: index for task, index in newest.items() if not calls_in(task)[-1][1]}
    for index, entry in enumerate(run.outline[: max(own_history.values(), default=0)]):
        if entry.task is None and not entry.next:
            later = [task for task, last in own_history.items() if last > index]
            text = (
                f"A new turn from here gives {later[0]} the history that it had at this snapshot. In a fork of a "
                "LangGraph thread, a subgraph with checkpointer=True also keeps the turns that came after."
            )
            yield index, text
