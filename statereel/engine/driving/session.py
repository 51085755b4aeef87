"""What every action shares: the store, the caller's hooks, and finding the graph and its settings."""

import os
from dataclasses import dataclass, field
from typing import Any

from anyio.from_thread import BlockingPortal
from langgraph.pregel import Pregel

from statereel.codec.view import is_json, members
from statereel.engine.driving.thread import revive_named
from statereel.engine.loading.load import Origin, Settings
from statereel.engine.recording.recorder import Progress
from statereel.errors import Refused
from statereel.model.forms import holds_placeholder
from statereel.model.jsontext import dumps
from statereel.model.records import Snapshot, Target
from statereel.model.requests import Cursor, Options
from statereel.model.run import Run
from statereel.model.values import Ref
from statereel.store import Store


@dataclass
class Place:
    """A cursor, resolved."""

    run: Run
    snapshot: Snapshot
    origin: Origin
    settings: Settings


@dataclass
class Session:
    store: Store
    progress: Progress = field(default_factory=Progress)
    graph: Any = None
    """A graph object, from the Python API, in place of a target."""
    portal: BlockingPortal | None = None

    def origin(self, target: Target | None) -> Origin:
        if self.graph is not None:
            return Origin(self.graph)
        if target is None:
            raise Refused(
                "This run does not say where its graph is, because it was opened from a file or recorded from a "
                'graph object. Attach one: --graph TARGET, or "Edit and continue on" in the app\'s sidebar.'
            )
        return Origin.of(target)

    def place(self, cursor: Cursor, options: Options) -> Place:
        run = self.store.load(cursor.run)
        if run.view_only:
            raise Refused(f"Run {run.id} is view-only. {run.view_only}")
        if run.invocations[0].foreign:
            run.table.classes = set()
        snapshot = run.at(cursor.at)
        earlier = run.invocation_at(snapshot)
        origin = self.origin(cursor.target or earlier.target)
        context = _setting(run, "The context", options.context, earlier.context)
        config = _setting(run, "The config", options.config, earlier.config)
        endpoint = options.endpoint
        if endpoint is None and not options.offline and origin.takes_model and not earlier.foreign:
            endpoint = earlier.endpoint
        return Place(run, snapshot, origin, Settings(context, config or {}, endpoint, key_for(options)))


def key_for(options: Options) -> str | None:
    """Ask once the target is imported, which loads its project's .env."""
    if options.api_key or not options.key_from_environment:
        return options.api_key
    return os.environ.get("OPENAI_API_KEY")


def _setting(run: Run, name: str, given: Any, recorded: Ref | None) -> Any:
    """A form holds JSON only, so whatever it shows unchanged is passed as the object that was recorded."""
    if recorded is None:
        return given
    shown = run.view(recorded)
    if given is None or _is_copy(given, shown):
        return revive_named(run.table, name, recorded)
    if not isinstance(given, dict) or not isinstance(shown, dict):
        return given
    same = [key for key in given if key in shown and _is_copy(given[key], shown[key])]
    try:
        objects = members(revive_named(run.table, name, recorded)) or {}
    except Refused:
        if holds_placeholder(given):
            raise
        return given
    return given | {key: objects[key] for key in same if key in objects}


def _is_copy(given: Any, shown: Any) -> bool:
    return is_json(given) and dumps(given) == dumps(shown)


def subgraph_at(graph: Pregel, path: list[str]) -> Pregel:
    for name in path:
        inner = graph.nodes[name].subgraphs if name in graph.nodes else []
        if not inner or not isinstance(inner[0], Pregel):
            raise Refused(
                f"The subgraph in {name!r} is chosen while the node runs, so its reducers are not at hand. "
                "Edit a snapshot of the graph around it instead."
            )
        graph = inner[0]
    return graph
