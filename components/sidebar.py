"""The Play page's sidebar: pick a graph, run it, and choose the settings that both Run and continuing use."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components import browser_session, graph_loading, model_switch, try_this
from components.forms import JsonBox, always_in_view
from components.input_forms import ContextPart, FormPart, InitialValues, Input, InputPart, config_box, raw_toggle
from components.page_layout import plain, refusals
from components.run_settings import DescribedGraph, own_model
from statereel.demos import DEMO_GROUPS
from statereel.errors import Refused
from statereel.model import json_text
from statereel.model.graph import FormField, holds_placeholder
from statereel.model.records import Invocation, Target
from statereel.model.request_changes import Endpoint
from statereel.model.requests import DEFAULT_MAX_STEPS, EVERY_NODE, Start
from statereel.model.run import Run
from statereel.server import run_cache
from statereel.server.continue_settings import ReuseChoice, SidebarChoices
from statereel.storage import Store
from statereel.worker.interpreters import is_demo
from statereel.worker.pool import POOL

_GROUPS = {name: group for group, names in DEMO_GROUPS.items() for name in names}
_LONGEST_LESSON = 300


@dataclass
class OnScreen:
    """What the sidebar needs to know about the run in the player."""

    id: str
    first: DescribedGraph | None
    """The graph that the run began on. None if it was stored without one."""
    last: DescribedGraph | None
    attached: str | None
    endpoint: Endpoint | None
    initial: InitialValues
    is_traced: bool
    is_example: bool

    @classmethod
    def of(cls, run: Run) -> "OnScreen":
        first, last = run.invocations[0], run.invocations[-1]
        settings = _attached_to_relative(run) if last.target is None else None
        settings = settings or run
        used = settings.invocations[-1]
        given = Input.split(run.target_info(first).graph, run.view(first.input)) if first.target else Input()
        return cls(
            id=run.id,
            first=_graph_of(run, first),
            last=_graph_of(run, last),
            attached=None if first.target else _name_of(used.target),
            endpoint=None if used.foreign or (used.endpoint and used.endpoint.is_uncalled) else used.endpoint,
            initial=InitialValues(run.tree, given, settings.view(used.context), settings.view(used.config)),
            is_traced=run.is_traced,
            is_example=run.pristine,
        )


def _graph_of(run: Run, invocation: Invocation) -> DescribedGraph | None:
    target = run_cache.target_of(invocation)
    return DescribedGraph(target, run.target_info(invocation)) if target else None


def _attached_to_relative(run: Run) -> Run | None:
    """Returns a related run that has a graph. A graph attached to an imported run applies to all its branches."""
    with Store() as store:
        found = next((other for other in store.summaries(tree=run.tree) if store.target_of(other.id)), None)
        return store.load(found.id) if found else None


@dataclass
class Sidebar:
    """What the user has chosen in the sidebar."""

    choices: SidebarChoices = field(default_factory=SidebarChoices)
    picked: DescribedGraph | None = None
    """The graph that the Run button would start."""
    to_continue: DescribedGraph | None = None
    """The graph with which the run on screen would continue."""


def sidebar(shown: OnScreen | None) -> Sidebar:
    """Draws the sidebar and returns what is chosen in it."""
    bar = Sidebar()
    st.markdown("### statereel")
    if shown and browser_session.has_changed("endpoint", (shown.id, shown.endpoint)) and shown.endpoint:
        model_switch.show_endpoint(shown.endpoint)
    target = _pick_graph(shown)
    try:
        if target or shown:
            _draw(bar, target, shown)
    except Refused as refusal:
        st.error(plain(str(refusal)))
        bar.choices.problem = str(refusal)
    return bar


def _pick_graph(shown: OnScreen | None) -> Target | None:
    offered, name = run_cache.targets(), None
    if shown and shown.first:
        name = _name_of(shown.first.target)
        if name is None:  # recorded from the command line or from Python
            name = shown.first.target.name
            name += " (stored run)" if name in offered else ""
            offered = {name: shown.first.target} | offered
        browser_session.put(f"left {offered[name]!r}", browser_session.cursor())
    if shown and browser_session.has_changed("run in sidebar", shown.id):
        browser_session.put("graph", name)

    def chosen() -> None:
        browser_session.put("switch to", offered.get(browser_session.get("graph")))

    def label(name: str) -> str:
        return f"{_GROUPS[name]} › {name}" if is_demo(offered[name]) else name

    picked = st.selectbox(
        "Graph",
        list(offered),
        0 if browser_session.get("graph") else None,
        label,
        key="graph",
        on_change=chosen,
        placeholder="Choose one to run",
        persist_state="session",
    )
    return offered.get(picked or "")


def _name_of(target: Target | None) -> str | None:
    return next(
        (name for name, offered in run_cache.targets().items() if run_cache.is_same_graph(offered, target)), None
    )


def _describe(target: Target, known: DescribedGraph | None) -> DescribedGraph:
    # Viewing a run must import nothing. Only a graph that the app was started with is loaded before Run is pressed.
    named = not is_demo(target) and target in run_cache.targets().values()
    if known and not named and run_cache.is_same_graph(known.target, target):
        return DescribedGraph(target, known.info)
    return DescribedGraph(target, graph_loading.describe(target))


def _draw(bar: Sidebar, target: Target | None, shown: OnScreen | None) -> None:
    lesson, form, button, guide = st.container(), st.container(), always_in_view("run"), st.container(key="tries")
    if target:
        with lesson:
            _name_interpreter(target)
            bar.picked = _describe(target, shown.first if shown else None)
            _draw_lesson(bar.picked.info.lesson)
    settings = st.expander("Settings")
    if shown:
        with settings if target else lesson:
            bar.choices.attach = _attach(shown)
        with lesson:
            bar.to_continue = _graph_to_continue(shown, bar)
            if bar.to_continue and (target is None or bar.to_continue.target.python != target.python):
                _name_interpreter(bar.to_continue.target, "This run continues on")
    graphs = [graph for graph in (bar.picked, bar.to_continue) if graph]
    if not graphs:
        with form:
            _draw_model(bar.choices, None)  # a request of a run with no graph can still be sent to a named model
        return
    initial = shown.initial if shown else InitialValues.of_example(graphs[0].target.name, graphs[0].info.example)
    context, config, given = ContextPart(initial, _context_fields(graphs)), config_box(initial), None
    if bar.picked:
        example = bar.picked.info.example
        given = InputPart(initial, bar.picked.info.graph, asks_prompt=example is None or example.prompt is not None)
    parts: list[FormPart] = [given, context] if given else [context]
    with settings:
        refusal = raw_toggle(parts)
        _draw_limits(bar.choices, graphs)
        config.draw()
        if not is_demo(graphs[-1].target):
            graph_loading.reload_button(graphs[-1].target)
    with form:
        if given:
            st.markdown("**Start a new run**")
        for part in parts:
            part.draw()
            part.remember()
        if refusal:
            st.error(plain(str(refusal)))
        if modelled := [graph for graph in graphs if graph.may_call_a_model]:
            _draw_model(bar.choices, modelled[-1])
    _read_context_and_config(bar.choices, context, config)
    if bar.picked and given:
        with button:
            reuse = _run_buttons(bar.picked.target, bar.choices, settings, stands_out=not (shown and shown.is_example))
        if reuse:
            with button, refusals():
                _run(bar.picked, given.read(), _for_graph(bar.choices, bar.picked, graphs), reuse)
    if bar.to_continue:
        bar.choices = _for_graph(bar.choices, bar.to_continue, graphs)
    if shown and shown.first and bar.picked and run_cache.is_same_graph(shown.first.target, bar.picked.target):
        with guide, refusals():
            try_this.show(bar.picked.target, bar.picked.info, shown.id, bar.choices.model_options)
            if shown.is_example:
                _offer_last_run(bar.picked.target)


def _draw_model(choices: SidebarChoices, graph: DescribedGraph | None) -> None:
    own = own_model(graph.info) if graph else "None chosen"
    choices.endpoint, choices.api_key = model_switch.model_switch(own, graph.target if graph else None)


def _offer_last_run(target: Target) -> None:
    last = run_cache.last_changed(target)
    if last and st.button("Back to your last run", icon=":material/history:", width="stretch"):
        browser_session.move(last)
        st.rerun()


def _draw_lesson(text: str) -> None:
    if len(text) > _LONGEST_LESSON:
        with st.expander("About this graph", type="compact"):
            st.caption(plain(text))
    elif text:
        st.caption(plain(text))


def _run_buttons(
    target: Target, choices: SidebarChoices, settings: DeltaGenerator, stands_out: bool
) -> ReuseChoice | None:
    """Draws the two Run buttons, and returns the Reuse setting of the one that was pressed, if any.

    A new run has no recorded replies, so replaying models makes it stop and ask for each one.
    """
    has_keys = choices.endpoint is not None or not graph_loading.is_without_keys(target)
    runs = st.button(
        "Run", key="start run", type="primary" if has_keys and stands_out else "secondary", width="stretch"
    )
    plays = (settings if has_keys else st).button(
        "Run, and play the model",
        type="secondary" if has_keys else "primary",
        width="stretch",
        help="The run stops at each model call, and you type the reply. It needs no key. Tools are really called.",
    )
    if plays:
        return ReuseChoice("models")
    return ReuseChoice() if runs else None


def _name_interpreter(target: Target, opening: str = "Runs on") -> None:
    if is_demo(target):
        return
    python = Path(target.python or sys.executable)
    if target.python is None:
        name = "statereel's own Python"
    elif target.folder and python.is_relative_to(target.folder):
        name = str(python.relative_to(target.folder))
    else:
        name = str(python)
    st.caption(plain(f"{opening} {name}"), help=plain(f"{python}. To use another, start statereel with --python PATH."))


def _attach(shown: OnScreen) -> str | None:
    """Draws the choice of a graph to attach, which applies to a run and all its branches, and returns its name."""
    key, names = f"attach {shown.initial.owner}", list(run_cache.targets())
    if shown.first is None:
        st.caption("This run came without its graph. Attach one to edit or continue it.")
        if shown.is_traced:
            st.caption(
                "statereel cannot import the graph that this program built. Name a variable or a function that gives "
                "the graph: `statereel serve app.py:build_graph`."
            )
    if shown.attached and browser_session.has_changed(key, shown.attached):
        browser_session.put(key, shown.attached)
    placeholder = "The run's own graph" if shown.last else "Attach a graph"
    return st.selectbox("Edit and continue on", names, None, key=key, placeholder=placeholder, persist_state="session")


def _graph_to_continue(shown: OnScreen, bar: Sidebar) -> DescribedGraph | None:
    if bar.choices.attach:
        return _describe(run_cache.targets()[bar.choices.attach], shown.last)
    if bar.picked and shown.last and run_cache.is_same_graph(bar.picked.target, shown.last.target):
        return DescribedGraph(shown.last.target, bar.picked.info)
    return shown.last


def _context_fields(graphs: list[DescribedGraph]) -> list[FormField]:
    return list({item.name: item for graph in graphs for item in graph.info.graph.context_form}.values())


def _draw_limits(choices: SidebarChoices, graphs: list[DescribedGraph]) -> None:
    nodes = {EVERY_NODE: "every node"} | {name: name for graph in graphs for name in graph.info.graph.node_names()}
    choices.pause_before = st.multiselect(
        "Pause before",
        list(nodes),
        format_func=nodes.__getitem__,
        key=f"pause {graphs[0].target.name}",
        placeholder="No node",
        persist_state="session",
    )
    choices.max_steps = st.number_input(
        "Step limit", 1, value=DEFAULT_MAX_STEPS, step=100, key="max steps", persist_state="session"
    )


def _read_context_and_config(choices: SidebarChoices, context: ContextPart, config: JsonBox) -> None:
    try:
        choices.context = json_text.dumps(context.read())
        configurable = config.read()
        browser_session.typed("config", configurable or None)
        if not isinstance(configurable, dict | None):
            raise Refused('The config must be a JSON object, such as {"user_id": "7"}.')
        choices.config = json_text.dumps(configurable or {})
    except Refused as refusal:
        choices.problem = str(refusal)


def _for_graph(choices: SidebarChoices, graph: DescribedGraph, graphs: list[DescribedGraph]) -> SidebarChoices:
    """Returns the choices without those that only the sidebar's other graph accepts."""
    own = {item.name for item in graph.info.graph.context_form}
    others = {item.name for item in _context_fields(graphs)} - own
    context: Any = choices.context_value()
    if isinstance(context, dict):
        context = {name: value for name, value in context.items() if name not in others}
    return replace(
        choices,
        context=json_text.dumps(context),
        endpoint=choices.endpoint if graph.may_call_a_model else None,
        pause_before=[node for node in choices.pause_before if node in (EVERY_NODE, *graph.info.graph.node_names())],
    )


def _run(graph: DescribedGraph, given: Input, choices: SidebarChoices, reuse: ReuseChoice) -> None:
    if choices.problem:
        raise Refused(choices.problem)
    options = choices.options(reuse)
    if holds_placeholder([given.rest, options.context, options.config]):
        raise Refused('A value marked "$type" stands for an object that a form cannot hold. Replace it or remove it.')
    if given.shape and (given.prompt or "").strip():
        given = Input(rest=given.whole(graph.info.graph))
    browser_session.move(POOL.begin(Start(graph.target, given.prompt, given.rest, options)))
    browser_session.forget_drafts()
    st.rerun()
