"""Which calls of subgraphs may yet get another snapshot."""

from dataclasses import dataclass, field

from statereel.model.records import Snapshot, calls_in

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
