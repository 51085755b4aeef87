"""The requests that need a graph, and their results. The app, the command line and the Python API all build these."""

import dataclasses
from collections import ChainMap
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from statereel.errors import Refused
from statereel.model.calls import Choice, ReplayMode
from statereel.model.experiments import Behaviour, ExperimentKind, new_experiment_id
from statereel.model.long_term_store import namespace_from
from statereel.model.records import Snapshot, Target, to_json
from statereel.model.request_changes import Endpoint, RequestChange
from statereel.model.run import Run
from statereel.model.values import Kind, Node, Ref, Values, refs_in

DEFAULT_MAX_STEPS = 1000
EVERY_NODE = "*"
ReplayChoice = ReplayMode | Literal["none"]
MODEL_SECONDS = 600
"""How long a request that is sent apart from its graph may take."""
CALLS_AT_ONCE, DEFAULT_SAMPLES, DEFAULT_BUDGET = 4, 10, 200


@dataclass
class Options:
    """The settings of a request. None keeps the setting of the invocation at the cursor."""

    context: Any = None
    config: dict[str, Any] | None = None
    endpoint: Endpoint | None = None
    offline: bool = False
    """Use the target's own model, even if that invocation had an endpoint."""
    api_key: str | None = None
    pause_before: list[str] = field(default_factory=list)
    max_steps: int = DEFAULT_MAX_STEPS
    key_from_environment: bool = True
    """With no `api_key`, look for one in the environment and the project's .env. See `project/endpoints.py`."""
    has_endpoint_key: bool = True
    """False if STATEREEL_API_KEY is meant for another endpoint that the same request uses."""
    project: str | None = None
    """The langgraph.json whose .env has that key for a demo. None for the one in the current folder."""
    call_config: dict[str, Any] | None = None
    """The rest of the RunnableConfig, such as `metadata` and `recursion_limit`; `config` is its `configurable`."""
    replay: ReplayChoice | None = None
    """Which calls get recorded answers in place of being made. None means the default in `continuation.py`."""
    live: list[str] = field(default_factory=list)
    """Tools, hosts and programs that are called for real anyway. A name that the graph does not have is refused."""
    also_live: list[str] = field(default_factory=list)
    """Like `live`, but unchecked: these come from a saved choice, which may name another graph's tools."""
    request_changes: list[RequestChange] | None = None
    """The changes to make to model requests."""

    @property
    def replay_mode(self) -> ReplayMode | None:
        return None if self.replay == "none" else self.replay

    @property
    def replays_models(self) -> bool:
        return self.replay in ("models", "all")

    @property
    def replays_tools(self) -> bool:
        """HTTP requests, connections and programs count as tools."""
        return self.replay in ("tools", "all")


def check_replay_mode(replay: object) -> None:
    """Refuses a value that is not valid for `Options.replay`."""
    if replay not in (None, "none", *get_args(ReplayMode)):
        raise Refused(f"Replay takes none, tools, models or all, not {replay!r}.")


@dataclass
class Start:
    """Starts a new run."""

    target: Target | None
    prompt: str | None = None
    input: Any = None
    options: Options = field(default_factory=Options)
    guide: str | None = None
    """The label of the "Try this" step that made the request, if one did."""


@dataclass
class Cursor:
    """Names a snapshot by its run's id and its index. With no index, it is the last."""

    run: str
    at: int | None = None
    target: Target | None = None
    """A graph to use in place of the one that the run names."""


@dataclass
class Answer:
    """Wraps a resume value, which may itself be None, false or empty."""

    value: Any


@dataclass
class Decision:
    """The user's choice for a missed call: make it for real, use the nearest recorded answer, or use `value`."""

    how: Choice
    value: Any = None
    """For a tool, its result. For a model, text, or {"content": …, "tool_calls": [{"name": …, "args": {…}}]}."""


def decision_of(on_miss: str | None, typed: Answer | None) -> Decision | None:
    """Returns the decision for `on_miss` or for a typed answer. At most one of them may be given."""
    if on_miss is not None and typed:
        raise Refused("A typed answer is one choice for a missed call, and live or recorded another. Give only one.")
    if on_miss not in (None, "live", "recorded"):
        raise Refused(f"The choice for a missed call is live or recorded, not {on_miss!r}.")
    if typed:
        return Decision("typed", typed.value)
    return None if on_miss is None else Decision("live" if on_miss == "live" else "recorded")


@dataclass
class Continue:
    """Continues from a snapshot: with what is next, with a new prompt or input, or with an answer to an interrupt."""

    cursor: Cursor
    prompt: str | None = None
    message_id: str | None = None
    input: Any = None
    answer: Answer | None = None
    fresh: bool = False
    """Start a new run, with no thread, that takes the snapshot's state as its input."""
    options: Options = field(default_factory=Options)
    guide: str | None = None
    decision: Decision | None = None
    """With a decision, the same calls are replayed as before the miss, unless `options` say otherwise."""
    new_thread: bool = False
    """Start a new run that has none of the state, but the settings and the store as they are at the snapshot."""
    change: RequestChange = field(default_factory=RequestChange)
    """A change to the model requests that follow, on top of any that the run already makes."""
    call: int | None = None
    """Continue from just before this model call of the cursor's snapshot, and make the change to that call alone."""
    later_calls: bool = False
    """With `call`, make the change to the later calls of its node too."""
    reply: Ref | None = None
    """With `call`, a sampled reply that the call gets in place of being made."""
    name: str = ""
    """What to call the branch, if this starts one. By default it is named after what differs."""


@dataclass
class RunExperiment:
    """Sends a recorded model request again, once or many times, or runs the graph on from a snapshot many times.

    `change`, and a model in `options`, make a second variant. A "try" and a search have only that one.
    """

    cursor: Cursor
    kind: ExperimentKind = "try"
    call: int | None = None
    change: RequestChange = field(default_factory=RequestChange)
    options: Options = field(default_factory=Options)
    most: int = 1
    """The samples of each variant, or the budget of a search."""
    behaviour: Behaviour | None = None
    check: Target | None = None
    """Where the behaviour's function is."""
    whole: bool = False
    calls_a_sample: int | None = None
    against: str | None = None
    """The id of another run, whose request or state is the second variant."""
    against_at: int | None = None
    for_both: bool = False
    """Send both variants to the model in `options`."""
    only_changed: bool = False
    with_question: bool = False
    add_to: str | None = None
    """The id of an experiment to continue. Its variants stay, and `most` and any `behaviour` replace its own."""
    fresh: bool = False
    """Start over, even if the same experiment was left unfinished."""
    parallel: int = CALLS_AT_ONCE
    timeout: float = MODEL_SECONDS
    id: str = field(default_factory=new_experiment_id)
    """The id that a new experiment will have."""


@dataclass
class ContinueSample:
    """Makes a branch in which the graph got one of an experiment's samples."""

    cursor: Cursor
    """Names the experiment's run."""
    experiment: str
    sample: int
    options: Options = field(default_factory=Options)


def from_sample(request: Continue, experiment: str, sample: int) -> ContinueSample:
    """Returns a request to continue from a sample, with this request's graph and options."""
    cursor = request.cursor
    if request != Continue(cursor, options=request.options):
        raise Refused("A sample has its own place and its own changes. Leave out the prompt, input, call or change.")
    return ContinueSample(Cursor(cursor.run, target=cursor.target), experiment, sample, request.options)


@dataclass
class Replay:
    """Replays the cursor's whole run as a new run."""

    cursor: Cursor
    options: Options = field(default_factory=lambda: Options(replay="all"))
    accept: bool = False
    """At a miss, use the nearest recorded answer that is left."""
    ignore: list[str] = field(default_factory=list)
    """Fields of the state, or parts of one such as `order.created`, whose differences do not count."""


@dataclass
class Replayed:
    """The result of a Replay."""

    id: str
    """The id of the new run."""
    differences: list[dict[str, Any]] = field(default_factory=list)
    excused: list[dict[str, Any]] = field(default_factory=list)
    """The differences that were allowed."""


@dataclass
class Edit:
    """A change to the state or, with `put` and `delete`, to the long-term store."""

    op: Literal["append", "replace", "remove", "remove_all", "rewrite", "update", "put", "delete"]
    field: str = "messages"
    id: str | None = None
    position: int | None = None
    """Names a message that has no id."""
    value: Any = None
    """append: a message. replace: `content` and `tool_calls`. update: what a node would return.
    rewrite: the new list, each item a position in the old one or a new message. put: the item's value."""
    overwrite: bool = False
    """Write the whole resulting list, for a field whose reducer does not match ids."""
    version: Ref | None = None
    """replace: the message as a later snapshot has it, to be changed in place of the one here."""
    namespace: list[str] = dataclasses.field(default_factory=list)
    key: str = ""
    """With `namespace`, the item of the long-term store to put or delete."""

    @property
    def is_to_store(self) -> bool:
        return self.op in ("put", "delete")


def item_edit(op: Literal["put", "delete"], given: Any) -> Edit:
    """Returns the Edit for the arguments of `store.put` or `store.delete`. The namespace may be text, as users/ada."""
    example = "(('users', 'ada'), 'diet', {'text': 'vegan'})" if op == "put" else "(('users', 'ada'), 'diet')"
    is_whole = isinstance(given, tuple | list) and len(given) == (3 if op == "put" else 2)
    if not is_whole or not isinstance(given[0], str | tuple | list):
        raise Refused(f"{op} takes what store.{op} does, as in {op}={example}.")
    namespace = namespace_from(given[0]) if isinstance(given[0], str) else list(given[0])
    return Edit(op, namespace=namespace, key=given[1], value=given[2] if op == "put" else None)


@dataclass
class ApplyEdit:
    """Applies an edit at the cursor, and stores the result as a new snapshot."""

    cursor: Cursor
    edit: Edit
    options: Options = field(default_factory=Options)
    guide: str | None = None


@dataclass
class Try:
    """Takes one "Try this" step of the guide in the target's file."""

    cursor: Cursor
    step: int
    options: Options = field(default_factory=Options)


@dataclass
class PreviewEdit(ApplyEdit):
    """Works out an edit without storing it."""


@dataclass
class Describe:
    """Asks for a target's nodes, edges and fields."""

    target: Target
    without_keys: bool = False
    """No model will be called, so a key that is missing need not stop its import."""


@dataclass
class ListGraphs:
    """Asks which graphs a target's file or module has."""

    target: Target


@dataclass
class TryReducers:
    """Applies `write` to `old` with several reducers. Both are Python or JSON literals."""

    old: str
    write: str
    target: Target | None = None
    openai_format: bool = False


@dataclass
class ReducerResult:
    """What one reducer made of a TryReducers request."""

    reducer: str
    value: Any = None
    is_message: list[bool] = field(default_factory=list)
    marks: list[str | None] = field(default_factory=list)
    """For each item of the result: "added", "replaced" or None."""
    removed: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass
class PreviewResult:
    """The result of a PreviewEdit: the snapshot, with those of its values that the store does not have."""

    snapshot: Snapshot
    nodes: dict[Ref, list[Any]]

    @staticmethod
    def of(snapshot: Snapshot) -> "PreviewResult":
        table = snapshot.table
        new = Values({ref: node for ref, node in table.unsaved.items() if table.nodes[ref] is node})
        used = new.reachable(refs_in(to_json(snapshot).decode()))
        return PreviewResult(snapshot, {ref: list(new.nodes[ref]._replace(blob=None)) for ref in used})

    def on(self, run: Run) -> Snapshot:
        """Returns the snapshot, able to read both the run's values and the new ones."""
        new = {ref: Node(*node) for ref, node in self.nodes.items() if ref not in run.table.nodes}
        return self.snapshot.bind(_WithNew(run.table, new))


class _WithNew(Values):
    """A run's table plus some new values. It reuses what the run's table has already parsed."""

    def __init__(self, stored: Values, new: dict[Ref, Node]) -> None:
        super().__init__(ChainMap(new, stored.nodes))
        self._stored, self._new = stored, new

    def kind(self, ref: Ref) -> Kind:
        return super().kind(ref) if ref in self._new else self._stored.kind(ref)

    def text(self, ref: Ref) -> str:
        return super().text(ref) if ref in self._new else self._stored.text(ref)

    def parsed(self, ref: Ref) -> Any:
        return super().parsed(ref) if ref in self._new else self._stored.parsed(ref)

    def items(self, ref: Ref) -> list[Ref]:
        if ref not in self._new:
            return self._stored.items(ref)
        base = self.parsed(ref)[0]
        if base and base not in self._lists:
            self._lists.keep(base, self.items(base))
        return super().items(ref)
