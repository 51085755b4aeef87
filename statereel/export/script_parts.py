"""The fixed text of an exported script. A helper is written only if the script calls it."""

HEAD = '''"""Repeats a recorded run in plain LangGraph, and prints the final state. It calls the graph's real tools."""

import asyncio
import contextlib
import importlib
import inspect
import json
import os
import sys
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
'''

SETUP = """
saver, store, loop, cleanup = InMemorySaver(), InMemoryStore(), asyncio.Runner(), contextlib.AsyncExitStack()
config = {"configurable": {"thread_id": "1"}}
context, is_async = None, False
"""

HELPERS = {
    "load": '''

def load(location, name, folders):
    """The object that a file or a module holds under `name`."""
    if location.endswith(".py"):
        root = Path(location).parent
        while (root / "__init__.py").is_file():
            root = root.parent
        folders, location = [str(root), *folders], ".".join(Path(location).relative_to(root).with_suffix("").parts)
    sys.path[:0] = folders
    found = vars(importlib.import_module(location))
    globals().update({key: value for key, value in found.items() if inspect.isclass(value) and key not in globals()})
    graphs = [value for value in found.values() if hasattr(value, "get_state") and not inspect.isclass(value)]
    return found[name] if name else found.get("graph") or graphs[0]
''',
    "server_runtime": """

def server_runtime():
    from types import SimpleNamespace

    running = SimpleNamespace(access_context="threads.create_run", user=None, store=store, context=context)
    running.execution_runtime = running
    return running
""",
    "call": '''

def awaited(made):
    return loop.get_loop().run_until_complete(made) if inspect.isawaitable(made) else made


def prepare(graph):
    """A compiled copy of the graph that saves to our own thread."""
    if callable(graph) and not hasattr(graph, "__enter__") and not hasattr(graph, "__aenter__"):
        graph = graph()
    graph = awaited(graph)
    if hasattr(graph, "__aenter__"):
        graph = loop.run(enter(graph))
    elif hasattr(graph, "__enter__"):
        graph = cleanup.enter_context(graph)
    return (graph.compile() if isinstance(graph, StateGraph) else graph).copy({"checkpointer": saver})


def invoke(input, **options):
    if is_async:
        return loop.run(graph.ainvoke(input, config, context=context, **options))
    return graph.invoke(input, config, context=context, **options)


def update_state(where, values, as_node):
    if is_async:
        return loop.run(graph.aupdate_state(where, values, as_node=as_node))
    return graph.update_state(where, values, as_node=as_node)
''',
    "mirror": '''

def mirror(context_keys):
    """An Agent Server shows the context in `configurable` too, and the other way round. Returns the context."""
    if not isinstance(context, dict | None):
        return context
    given = config["configurable"]
    config["configurable"] = (context or {}) | given
    return {key: given[key] for key in context_keys if key in given} | (context or {}) or context
''',
    "enter": '''

async def enter(manager):
    """One task both enters and leaves it, which a task group inside it demands."""
    entered, leave = asyncio.Future(), asyncio.Event()

    async def hold():
        async with manager as value:
            entered.set_result(value)
            await leave.wait()

    holder = asyncio.create_task(hold())
    cleanup.push_async_callback(lambda: holder)
    cleanup.callback(leave.set)
    await asyncio.wait([holder, entered], return_when=asyncio.FIRST_COMPLETED)
    return entered.result() if entered.done() else holder.result()
''',
    "attempt": '''

def attempt(input):
    """An invoke that failed when it was recorded."""
    try:
        invoke(input)
    except Exception as error:
        print(f"Failed, as it did when recorded: {type(error).__name__}: {error}", file=sys.stderr)
''',
    "state_in": '''

def state_in(path):
    """The state of the paused subgraph at `path`, a list of (node, Send index); None until it has started."""
    if not path:
        return graph.get_state(config)
    state = graph.get_state(config, subgraphs=True)
    for node, send in path:
        tasks = [task for task in state.tasks if task.name == node and send in (None, task.path[1])]
        state = tasks[0].state if tasks else None
        if state is None or not state.metadata:
            return None
    return state
''',
    "find": '''

def find(field, type, nth, path=()):
    """The nth message of a type, from 0. Generated ids differ from run to run."""
    values = state_in(path).values if path else current_values()
    return [message for message in values[field] if message.type == type][nth]
''',
    "invoke_until": '''

def invoke_until(input, stops):
    """Runs a step at a time, until the graph and each subgraph on the way is at its step."""
    graphs = [graph]
    for node, _ in stops[-1][0]:
        graphs.append(graphs[-1].nodes[node].subgraphs[0])
    own = [each.interrupt_before_nodes for each in graphs]
    for each in graphs:
        each.interrupt_before_nodes = "*"
    invoke(input)
    for path, step in stops:
        while not state_in([]).interrupts and state_in([]).next:
            if (state := state_in(path)) and state.metadata["step"] >= step:
                break
            invoke(None)
    for each, nodes in zip(graphs, own):
        each.interrupt_before_nodes = nodes
''',
    "hold": '''

def hold(update):
    """Writes to the state and runs nothing. Unlike update_state, this leaves what is next as it is."""
    from langgraph.errors import GraphDrained
    from langgraph.runtime import RunControl

    control = RunControl()
    control.request_drain()
    with contextlib.suppress(GraphDrained):
        invoke(Command(update=update), control=control)
''',
    "answer": '''

def answer(answers):
    """Answers the waiting interrupts, by their order."""
    if not graph.get_state(config).interrupts:
        invoke(None)  # update_state drops the interrupts, so they are raised again
    waiting = graph.get_state(config).interrupts
    return Command(resume={waiting[i].id: value for i, value in answers.items()})
''',
}

SETUP += """

def current_values():
    try:
        return graph.get_state(config).values
    except ValueError:  # get_state refuses Pydantic state that is not valid
        saved = saver.get_tuple(config).checkpoint["channel_values"]
        return {key: value for key, value in saved.items() if key in graph.builder.channels}
"""

END = """
print(json.dumps(current_values(), indent=2, default=lambda v: v.model_dump() if hasattr(v, "model_dump") else repr(v)))
loop.run(cleanup.aclose())
"""
