"""One thread's checkpoints as a run: forks become branches, and subgraph namespaces nested snapshots."""

from collections import defaultdict

from statereel.adapter.names import START
from statereel.model.records import Snapshot
from statereel.model.run import Run
from statereel.readers.builder import Builder, opened_run
from statereel.readers.saved import Saved
from statereel.store.runs import branch_of

CURRENT = "current"


def thread_runs(name: str, thread: str | None, checkpoints: list[Saved], notes: list[str]) -> list[Run]:
    """`checkpoints` are oldest first."""
    return _Thread(checkpoints, opened_run(name, thread)).runs(notes)


class _Thread:
    def __init__(self, checkpoints: list[Saved], run: Run) -> None:
        self.main, self.builder = run, Builder(run)
        # Ids are ordered by time, and get_state gives the newest checkpoint, whichever fork it is on.
        self.newest = max((saved.id for saved in checkpoints if not saved.ns), default=None)
        self.current: Run | None = None
        self.age = {saved.id: i for i, saved in enumerate(checkpoints)}
        self.by_id = {saved.id: saved for saved in checkpoints}
        self.children: dict[tuple[str, str | None], list[Saved]] = defaultdict(list)
        self.nested: dict[str, list[Saved]] = defaultdict(list)
        for saved in checkpoints:
            known = saved.parent in self.age and self.age[saved.parent] < self.age[saved.id]
            self.children[saved.ns, saved.parent if known else None].append(saved)
            if saved.ns and saved.parents:
                self.nested[saved.parents[max(saved.parents, key=len)]].append(saved)

    def runs(self, notes: list[str]) -> list[Run]:
        runs: list[Run] = []
        forks: list[tuple[Run | None, int, Saved]] = [(None, -1, saved) for saved in self.children["", None]]
        while forks:
            origin, at, saved = forks.pop(0)
            if origin and at >= 0:
                run = branch_of(origin, at, "forked")
                run.halts = [halt for halt in run.halts if halt.last < at]
            else:
                run = opened_run(self.main.graph, self.main.thread) if runs else self.main
                run.tree, run.table = self.main.tree, self.main.table
            self._follow(run, saved, forks)
            if run.snapshots:
                runs.append(run)
        if len(runs) > 1 and any(run is self.current for run in runs):
            self._name_lines(runs)
            notes.append(f'A forked thread has several lines. The one named "{CURRENT}" is what get_state gives.')
        notes += [
            f"{name} is stored only as writes; it is shown as add_messages would merge them."
            for name in self.builder.rebuilt
        ]
        return runs

    def _name_lines(self, runs: list[Run]) -> None:
        abandoned = [run for run in runs if run is not self.current]
        for run in runs:
            run.name = CURRENT
        for number, run in enumerate(abandoned, 1):
            run.name = f"abandoned {number}" if len(abandoned) > 1 else "abandoned"

    def _follow(self, run: Run, first: Saved, forks: list[tuple[Run | None, int, Saved]]) -> None:
        """The oldest line from `first` on; each other child waits its turn as a fork."""
        latest = {snapshot.task or "": snapshot for snapshot in run.snapshots}
        tips: list[tuple[Snapshot, Saved]] = []
        parent = self.by_id.get(first.parent or "")
        if parent and first.source == "loop":
            self._add_nested(run, parent, first, latest)
        saved: Saved | None = first
        while saved:
            if saved.id == self.newest:
                self.current = run
            children = self.children["", saved.id]
            following, others = next(iter(children), None), children[1:]
            tips = self._add(run, saved, following, latest) or tips
            forks += [(run, latest[""].index if "" in latest else -1, other) for other in others]
            tips += self._add_nested(run, saved, following, latest)
            saved = following
        self.builder.finish(run, tips)

    def _add(
        self, run: Run, saved: Saved, following: Saved | None, latest: dict[str, Snapshot]
    ) -> list[tuple[Snapshot, Saved]]:
        if saved.source == "input":
            entrypoints = [task.node for task in saved.tasks if task.node and task.node != START and not task.called]
            if not entrypoints:
                return []  # the state before its input is applied, which the next checkpoint does
            saved.values, saved.next = saved.values | {"input": saved.input}, entrypoints
            saved.keys = saved.keys | {"input": START}
        if saved.call:
            self.builder.begin_call(run, saved.call, self._standing(latest))
        latest[saved.ns] = self.builder.add(
            run, saved, self.by_id.get(saved.parent or ""), latest.get(saved.ns), following
        )
        return [(latest[saved.ns], saved)]

    def _standing(self, latest: dict[str, Snapshot]) -> list[tuple[Snapshot, Saved]]:
        """The newest checkpoint of the graph, and of each subgraph call that has begun since."""
        outer = latest.get("")
        since = [snapshot for snapshot in latest.values() if outer and snapshot.index >= outer.index]
        return [(snapshot, self.by_id[snapshot.checkpoint.id]) for snapshot in since if snapshot.checkpoint]

    def _add_nested(
        self, run: Run, outer: Saved, until: Saved | None, latest: dict[str, Snapshot]
    ) -> list[tuple[Snapshot, Saved]]:
        """The subgraph checkpoints between `outer` and its child `until`; returns the newest of each call."""
        siblings = [self.age[saved.id] for saved in self.children[outer.ns, outer.id]]
        end = self.age[until.id] if until else len(self.age)
        start = max([self.age[outer.id], *(age for age in siblings if age < end)])
        tips: dict[str, list[tuple[Snapshot, Saved]]] = {}
        for saved in (
            saved
            for saved in self.nested[outer.id]
            if start < self.age[saved.id] < end and len(saved.ns) > len(outer.ns)
        ):
            following = next((child for child in self.children[saved.ns, saved.id] if self.age[child.id] < end), None)
            tips[saved.ns] = self._add(run, saved, following, latest) + self._add_nested(run, saved, following, latest)
        return [tip for found in tips.values() for tip in found]
