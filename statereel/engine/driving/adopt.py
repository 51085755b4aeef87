"""Fits a run that came from saved data to the graph that a person has attached."""

from dataclasses import replace

from langgraph.pregel import Pregel

from statereel.adapter.names import SENDS, TRIGGER
from statereel.adapter.nodes import routers_of
from statereel.adapter.optional import DeltaChannel
from statereel.codec.encoder import Encoder
from statereel.codec.serial import revive
from statereel.engine.driving.completing import complete
from statereel.engine.driving.placing import Placer
from statereel.engine.driving.routing import Router
from statereel.engine.loading.load import Loaded, Settings
from statereel.engine.loading.schemas import declared_classes
from statereel.engine.recording.position import checkpoint_of
from statereel.model.opened import MESSAGE_FILE_CHECKPOINT, is_deferred
from statereel.model.records import Control, Route, Snapshot
from statereel.model.run import Run


def adopt(run: Run, snapshots: list[Snapshot], loaded: Loaded, settings: Settings) -> None:
    """Changes only the caller's copy of these snapshots, which are those that an action starts from."""
    if run.table.classes is None and not any(item.checkpoint and item.checkpoint.foreign for item in snapshots):
        return
    graph = loaded.graph
    graphs = {(): graph} | {tuple(path.split("|")): inner for path, inner in graph.get_subgraphs(recurse=True)}
    if run.table.classes is not None:
        run.table.classes = declared_classes(graph)
    for snapshot in snapshots:
        inner = graphs.get(tuple(snapshot.path))
        if snapshot.checkpoint and snapshot.checkpoint.foreign and isinstance(inner, Pregel):
            _replay_deltas(run, snapshot, inner)
            router = Router(loaded, inner, settings, Encoder(run.table))
            if snapshot.checkpoint.partial:
                complete(run, snapshot, inner, router)
            _find_routes(snapshot, inner, router)


def _replay_deltas(run: Run, snapshot: Snapshot, graph: Pregel) -> None:
    """A DeltaChannel left only its writes, and now its reducer is at hand."""
    table = run.table
    for name in [name for name, ref in snapshot.state.items() if table.type(ref) == "DeltaChannel"]:
        spec = graph.channels.get(name)
        if not isinstance(spec, DeltaChannel):
            del snapshot.state[name]
            continue
        lane = [run.snapshots[i] for i in run.indexes_in(snapshot.task, end=snapshot.index + 1)]
        whole = [
            i for i, other in enumerate(lane) if name in other.state and table.type(other.state[name]) != "DeltaChannel"
        ]
        channel = spec.from_checkpoint(revive(table, lane[whole[-1]].state[name]) if whole else None)
        for other in lane[whole[-1] + 1 if whole else 0 :]:
            channel.update(
                [
                    revive(table, write.value)
                    for change in other.changes
                    if change.field == name
                    for write in change.writes
                ]
            )
        snapshot.state[name] = Encoder(table).put(channel.get())


def _find_routes(snapshot: Snapshot, graph: Pregel, router: Router) -> None:
    saved, builder = checkpoint_of(snapshot), getattr(graph, "builder", None)
    if builder is not None and not saved.routes and (snapshot.edit is None or snapshot.edit.origin != "person"):
        placer = Placer(graph, builder, router)
        if saved.id == MESSAGE_FILE_CHECKPOINT:
            placer.place(snapshot)
            return
        # A thread's only checkpoint names no node. Without one, an edited call would leave its Send as it was.
        if snapshot.next and (node := placer.chooser(snapshot)):
            saved.routes = [Route(node, [TRIGGER + node])]
    _split_routes(snapshot, graph)


def _split_routes(snapshot: Snapshot, graph: Pregel) -> None:
    """The data says what is next but not why. What no plain edge explains is taken as a router's choice."""
    saved, builder = checkpoint_of(snapshot), getattr(graph, "builder", None)
    table, nodes = snapshot.table, [route.node for route in saved.routes]
    if builder is None or not nodes or not all(node in graph.nodes for node in nodes):
        saved.routes = []
        return
    plain = {TRIGGER + end for start, end in builder.edges if start in nodes}
    has_routers = any(routers_of(graph.nodes[node]) for node in nodes)
    route = saved.routes[0] = Route(nodes[0], saved.routes[0].triggers)
    earlier = {}  # triggers that outlast a step, so that this one need not have written them
    for key, ref in saved.control.channels.items():
        writes = route.routed if has_routers and key not in plain else route.fixed
        if key == SENDS:
            writes += [(key, send) for send in table.items(ref)]
        elif is_deferred(trigger := revive(table, ref)):
            earlier[key] = Encoder(table).put([trigger[0], False])  # whether it is due follows from the routing
        elif key.startswith(TRIGGER):
            writes.append((key, ref))
        else:
            earlier[key] = ref
    saved.before = Control(earlier, saved.control.versions, saved.control.seen) if has_routers else None
    snapshot.checkpoint = replace(saved, foreign=False)
