"""What a check is. docs/findings.md says how to write one."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from statereel.checks.inspection import who
from statereel.model.graph import CodeLine, FieldInfo, GraphInfo, NodeInfo, Origin
from statereel.model.records import Change, Finding, Severity, Snapshot, Task, Write, calls_in
from statereel.model.run import Run

# Which calls of subgraphs may yet get another snapshot.

ROOT = ""


@dataclass
class Lane:
    """The snapshots so far of the graph itself, or of one call of a subgraph."""

    namespace: str
    first: int
    """The index of its first snapshot. Checks keep what they know of a lane under this."""
    invocation: int | None = None
    """That of its snapshot before the one being seen."""
    inner: list[str] = field(default_factory=list)
    """The namespaces of the open calls that it made."""

    @property
    def is_root(self) -> bool:
        return self.namespace == ROOT


@dataclass
class Lanes:
    open: dict[str, Lane] = field(default_factory=dict)

    def of(self, snapshot: Snapshot) -> Lane:
        namespace = snapshot.task or ROOT
        if namespace not in self.open:
            # A @task that calls a subgraph has no lane itself.
            outer = self.open.get(snapshot.parent_task or ROOT) or self.open.get(ROOT)
            # A subgraph with a history of its own has no task id, and its lane goes on at its next call.
            if outer and any(task_id for _, task_id in calls_in(namespace.removeprefix(outer.namespace))):
                outer.inner.append(namespace)
            self.open[namespace] = Lane(namespace, first=snapshot.index)
        return self.open[namespace]

    def ended_by(self, snapshot: Snapshot, lane: Lane) -> list[Lane]:
        """Closes the calls that this snapshot's step made, and returns them."""
        if snapshot.source != "step" or not lane.inner:
            return []
        ended, going_on = [], []
        for namespace in lane.inner:
            if lane.is_root or calls_in(namespace)[-1][0] in snapshot.nodes:
                ended += self._close(namespace)
            else:
                going_on.append(namespace)
        lane.inner = going_on
        return ended

    def _close(self, namespace: str) -> list[Lane]:
        lane = self.open.pop(namespace)
        return [lane, *(closed for inner in lane.inner for closed in self._close(inner))]


# The file and line that a finding is about.


def at_line(finding: Finding, code: CodeLine | None) -> Finding:
    """For a check that knows better than `located`: a router's line, say. A library's line helps nobody."""
    return replace(finding, file=code.file, line=code.line) if code and not code.is_library else finding


def located(run: Run, finding: Finding) -> Finding:
    """The tool, else where the node returns the field, else the node, else the field's declaration."""
    if finding.file or not 0 <= finding.at < len(run.snapshots):
        return finding
    graph = run.graph_at(run.snapshots[finding.at])
    if graph is None:
        return finding
    node, info = graph.find_node(finding.node or ""), graph.find_field(finding.field or "")
    places = []
    if node:
        places.append(node.tool_code.get(finding.subject))
        if node.code and finding.field in node.returned:
            places.append(CodeLine(node.code.file, node.returned[finding.field].line))
        places.append(node.code)
    places.append(info.code if info else None)
    places += [other.tool_code.get(finding.subject) for other in graph.nodes]
    places += node.tool_code.values() if node else ()
    return at_line(finding, next((place for place in places if place and not place.is_library), None))


# What a check is. docs/findings.md says how to write one.


@dataclass
class Written:
    """One write to a field whose declaration is known."""

    run: Run
    snapshot: Snapshot
    graph: GraphInfo
    field: FieldInfo
    change: Change
    write: Write
    node: NodeInfo | None

    @property
    def who(self) -> str:
        return who(self.snapshot, self.write.node)

    @property
    def whom(self) -> str:
        """`who`, for the middle of a sentence."""
        return self.who if self.write.node else self.who.lower()

    @property
    def origins(self) -> list[Origin]:
        return self.node.origins(self.field.name) if self.node else []

    @property
    def task(self) -> Task | None:
        writer = self.write.node, self.write.send
        return next((task for task in self.snapshot.tasks if (task.node, task.send) == writer), None)

    def finding(self, code: str, severity: Severity, message: str, fix: str) -> Finding:
        return Finding(code, severity, self.snapshot.index, self.field.name, self.write.node, message, fix)


class Check:
    """Sees each snapshot once, in order. It overrides the methods that it needs, and yields findings from them.

    One that must remember something is a dataclass, whose fields are stored as JSON between snapshots.
    Only `conclude` may depend on `run.halts` or on the run's length, because those change as the run goes on.
    """

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterable[Finding]:
        return ()

    def see_write(self, written: Written) -> Iterable[Finding]:
        """Each write of a node, of the caller or of a recorded program. This must remember nothing."""
        return ()

    def see_task(self, run: Run, at: int, task: Task) -> Iterable[Finding]:
        """Each task of snapshot `at`, and of a step after it that did not finish. This must remember nothing."""
        return ()

    def is_mended(self, run: Run, edit: Snapshot, finding: Finding) -> bool:
        """Whether this edit has put right what the check found earlier."""
        return False

    def end_lane(self, lane: Lane) -> Iterable[Finding]:
        """A call of a subgraph is over, so what was kept for it can go."""
        return ()

    def conclude(self, run: Run) -> Iterable[Finding]:
        """What holds if the run ends here, and may not once it has gone on. This must change nothing."""
        return ()
