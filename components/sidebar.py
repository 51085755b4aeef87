"""The Play page's sidebar: pick a graph, give its input and context, run it, and try its guided steps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from components import library, loading, model_switch, session, tries
from components.choices import Choices
from components.forms import json_box, schema_form
from components.text import plain, refusals
from statereel.demos import DEMO_GROUPS
from statereel.model.graph import Example, TargetInfo
from statereel.model.records import Endpoint, Target
from statereel.model.requests import DEFAULT_MAX_STEPS, EVERY_NODE, Start
from statereel.model.run import Run
from statereel.worker.pool import POOL

_GROUPS = {name: group for group, names in DEMO_GROUPS.items() for name in names}


@dataclass
class OnScreen:
    """What the sidebar needs of the run in the player."""

    id: str
    target: Target | None
    info: TargetInfo
    can_continue: bool
    takes_model: bool
    endpoint: Endpoint | None

    @classmethod
    def of(cls, run: Run) -> "OnScreen":
        first, last = run.invocations[0], run.invocations[-1]
        endpoint = None if last.foreign else last.endpoint
        return cls(
            run.id,
            first.target,
            run.target_info(first),
            bool(last.target),
            run.target_info(last).takes_model,
            endpoint,
        )


def sidebar(shown: OnScreen | None) -> tuple[Choices, TargetInfo | None]:
    choices, info = Choices(), None
    st.markdown("### statereel")
    if shown and session.has_changed("endpoint", (shown.id, shown.endpoint)) and shown.endpoint:
        model_switch.follow(shown.endpoint)
    target = _pick_graph(shown)
    with refusals():
        if target:
            info = _describe(target, shown)
            _start(target, info, shown, choices)
        elif shown:
            st.caption("This run came without its graph. Attach one to edit it or go on.")
            _attach(shown, choices)
            if choices.attach and (attached := loading.describe(library.targets()[choices.attach])).takes_model:
                model_switch.model_switch(choices, _own_model(attached))
    return choices, info


def _pick_graph(shown: OnScreen | None) -> Target | None:
    offered, name = library.targets(), None
    if shown and shown.target:
        name = next((name for name, target in offered.items() if library.is_same(target, shown.target)), None)
        if name is None:  # recorded from the command line or from Python
            name = shown.target.name + " (stored run)" * (shown.target.name in offered)
            offered = {name: shown.target} | offered
    if shown and session.has_changed("run in sidebar", shown.id):
        session.put("graph", name)

    def chosen() -> None:
        session.put("switch to", offered.get(session.get("graph")))

    def label(name: str) -> str:
        return f"{_GROUPS[name]} › {name}" if library.is_demo(offered[name]) else name

    picked = st.selectbox(
        "Graph",
        list(offered),
        0 if session.get("graph") else None,
        label,
        key="graph",
        on_change=chosen,
        placeholder="Choose one to run",
        persist_state="session",
    )
    return offered.get(picked or "")


def _describe(target: Target, shown: OnScreen | None) -> TargetInfo:
    # Looking imports nothing: only a graph that was named to this app is loaded before Run is pressed.
    named = not library.is_demo(target) and target in library.targets().values()
    return shown.info if shown and not named and library.is_same(shown.target, target) else loading.describe(target)


def _own_model(info: TargetInfo) -> str:
    return "Offline (rule-based)" if info.example else "The graph's own"


def _start(target: Target, info: TargetInfo, shown: OnScreen | None, choices: Choices) -> None:
    if info.lesson:
        st.caption(plain(info.lesson))
    form, button, guide = st.container(), st.container(), st.container(key="tries")
    with st.expander("Settings"):
        raw = st.toggle("Input and context as raw JSON", key="raw input", persist_state="session")
        nodes = {EVERY_NODE: "every node"} | {name: name for name in info.graph.node_names()}
        choices.pause_before = st.multiselect(
            "Pause before",
            list(nodes),
            format_func=nodes.__getitem__,
            key=f"pause {target.name}",
            placeholder="No node",
            persist_state="session",
        )
        choices.max_steps = st.number_input(
            "Step limit", 1, value=DEFAULT_MAX_STEPS, step=100, key="max steps", persist_state="session"
        )
        read_config = json_box("Config (configurable, as JSON)", None, f"config {target.name}")
        if shown:
            _attach(shown, choices)
    with form:
        read = _raw_inputs(target, info) if raw else _inputs(target, info)
        going_on = loading.describe(library.targets()[choices.attach]) if choices.attach else shown or info
        if info.takes_model or going_on.takes_model:
            model_switch.model_switch(choices, _own_model(info))
    with button, refusals():
        if st.button("Run", type="primary", width="stretch"):
            prompt, given, context = read()
            options = replace(choices.options(), context=context, config=read_config())
            options.endpoint = options.endpoint if info.takes_model else None
            session.move(POOL.begin(Start(target, prompt, given, options)))
            st.rerun()
    with guide, refusals():
        if shown and library.is_same(shown.target, target):
            tries.show(target, info, shown.id, choices.options)
    choices.endpoint = choices.endpoint if going_on.takes_model else None


def _attach(shown: OnScreen, choices: Choices) -> None:
    placeholder = "The run's own graph" if shown.can_continue else "Attach a graph"
    choices.attach = st.selectbox(
        "Edit and continue on", list(library.targets()), None, key=f"attach {shown.id}", placeholder=placeholder
    )


def _inputs(target: Target, info: TargetInfo) -> Callable[[], tuple[str | None, Any, Any]]:
    graph, example, key = info.graph, info.example or Example(), f"form {target.name}"
    asks = graph.prompt_field is not None and (info.example is None or example.prompt is not None)
    prompt = None
    if asks:
        label = "Prompt" if graph.prompt_field == "messages" else plain(f"Prompt · {graph.prompt_field}")
        prompt = st.text_area(label, example.prompt or "", height=74, key=f"{key} prompt", persist_state="session")
    rest = [
        item for item in graph.input_form if not asks or item.name != graph.prompt_field or item.name in example.input
    ]
    # Beside a prompt, the other input fields are mostly the graph's own to fill.
    with st.expander("Other input fields", type="compact") if asks and rest else st.container():
        read_input = schema_form(rest, example.input, "Input", key)
    read_context = schema_form(graph.context_form, example.context, "Context", key)

    def read() -> tuple[str | None, Any, Any]:
        given, context = read_input(), read_context() if graph.context_form else None
        if graph.bare_input:
            return prompt, next(iter(given.values()), None), context
        return None if given and not (prompt or "").strip() else prompt, given, context

    return read


def _raw_inputs(target: Target, info: TargetInfo) -> Callable[[], tuple[str | None, Any, Any]]:
    example, name = info.example or Example(), info.graph.prompt_field
    given, prompt = dict(example.input), session.get(f"form {target.name} prompt") or example.prompt
    if name and prompt:
        field = info.graph.find_field(name)
        is_chat = field and field.kind == "messages"
        given[name] = [*given.get(name, []), {"type": "human", "content": prompt}] if is_chat else prompt
    read_input = json_box("Input (JSON)", given, f"raw {target.name} input")
    read_context = json_box("Context (JSON)", example.context or None, f"raw {target.name} context")
    return lambda: (None, read_input(), read_context())
