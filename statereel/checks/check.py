"""The base class of every check, and the objects that a check is given.

A check looks for one kind of bug and yields a `Finding` for each case that it sees. For example:

    class HistoryEmptied(Check):
        def see_write(self, written: FieldWrite) -> Iterator[Finding]:
            change, table = written.change, written.run.table
            if change.removed and table.view(change.after) == []:
                message = f"{written.who} removed every message from {written.field.name}."
                fix = make_fix("Keep the history.", "return {}")
                yield written.finding("history-emptied", "note", message, fix)

Records hold refs, not values: `change.before`, `change.after` and `written.write.value` are addresses in the run's
table. `table.view(ref)` returns the value as JSON data. For a long list, prefer `table.length` or `table.appended`.

Put the class in the module of rules/ that suits its subject, and list it and its finding code in catalog.py.
inspection.py has helpers for reading a run, and fixes.py has `make_fix` and other helpers for the fix.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from statereel.checks.inspection import who
from statereel.model.graph import CodeLine, FieldInfo, GraphInfo, NodeInfo, ValueOrigin
from statereel.model.records import Change, Finding, Severity, Snapshot, Task, Write
from statereel.model.run import Run


class Check:
    """Override the methods that the check needs, and yield findings from them. Most checks need only one.

    Each snapshot is shown to a check once, in order, and those of subgraphs are mixed in with the root graph's. A check
    that has to remember something between snapshots must be a dataclass whose fields have defaults and can be stored
    as JSON, because checking is saved and resumed as the run grows.

    Only `conclude` may depend on `run.unfinished_steps` or on the run's length, which change as the run continues.

    Findings with the same code, severity, field, node and subject are merged into one, with a count. If a method
    raises, the user gets a "check-failed" note and the other checks still run.
    """

    def see(self, run: Run, snapshot: Snapshot, namespace: "Namespace") -> Iterable[Finding]:
        """Called for each snapshot. Keep anything that belongs to one subgraph call under `namespace.first`."""
        return ()

    def see_write(self, written: "FieldWrite") -> Iterable[Finding]:
        """Called for each write to a declared field by a node, an input or a traced program. Must not change `self`.

        It is not called for the user's edits, or for a subgraph's input.
        """
        return ()

    def see_task(self, run: Run, at: int, task: Task) -> Iterable[Finding]:
        """Called for each task of snapshot `at`, and of an unfinished step after it. Must not change `self`."""
        return ()

    def is_repaired(self, run: Run, edit: Snapshot, finding: Finding) -> bool:
        """Called at each edit, for each of this check's earlier findings. Return True to withdraw the finding."""
        return False

    def end_namespace(self, namespace: "Namespace") -> Iterable[Finding]:
        """Called when a subgraph call has ended. Drop whatever was kept under `namespace.first`."""
        return ()

    def conclude(self, run: Run) -> Iterable[Finding]:
        """Called whenever findings are requested, for those that later snapshots may undo. Must not change `self`."""
        return ()


@dataclass
class FieldWrite:
    """One write to a field whose declaration is known, with everything around it that `Check.see_write` may need."""

    run: Run
    snapshot: Snapshot
    graph: GraphInfo
    """The graph or subgraph that declares the field."""
    field: FieldInfo
    change: Change
    """The field's value before and after the step, and all of the step's writes to it."""
    write: Write
    node: NodeInfo | None
    """The node that wrote it; None if no known node did, as for an input."""

    @property
    def who(self) -> str:
        """The writer's name for the start of a sentence: a node's name, or words such as "The input"."""
        return who(self.snapshot, self.write.node)

    @property
    def whom(self) -> str:
        """The writer's name for the middle of a sentence."""
        return self.who if self.write.node else self.who.lower()

    @property
    def origins(self) -> list[ValueOrigin]:
        """The ways in which the node's source makes its value for this field."""
        return self.node.origins(self.field.name) if self.node else []

    @property
    def task(self) -> Task | None:
        """The execution of the node that made this write."""
        writer = self.write.node, self.write.send
        return next((task for task in self.snapshot.tasks if (task.node, task.send) == writer), None)

    def finding(self, code: str, severity: Severity, message: str, fix: str) -> Finding:
        """Returns a finding about this write's snapshot, field and node."""
        return Finding(code, severity, self.snapshot.index, self.field.name, self.write.node, message, fix)


@dataclass
class Namespace:
    """The root graph, or one call of a subgraph: the line of snapshots that a snapshot belongs to."""

    name: str
    """LangGraph's checkpoint namespace. It is empty for the root graph."""
    first: int
    """The index of its first snapshot, which checks use as its key."""
    invocation: int | None = None
    """The invocation of its previous snapshot."""
    inner: list[str] = field(default_factory=list)
    """The names of the subgraph calls that it made and that have not ended."""

    @property
    def is_root(self) -> bool:
        return not self.name


def at_line(finding: Finding, code: CodeLine | None) -> Finding:
    """Points a finding at a line of source, such as a router's. A line in a library is ignored.

    Most checks do not need this: a finding without a line gets that of its tool, its node or its field.
    """
    return replace(finding, file=code.file, line=code.line) if code and not code.is_library else finding
