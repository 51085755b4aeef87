"""Installs each group of patches in this fresh interpreter, and prints how what changed differs from the list."""

import json
import pkgutil
import sys
from contextlib import suppress
from types import FunctionType, ModuleType

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.store.memory import InMemoryStore

import statereel
from statereel.compat.patches import install
from statereel.compat.patches.persistence import patch_every_checkpointer, patch_every_store
from statereel.compat.versions import subclasses_of
from statereel.tracing.traced_call import record_everything
from statereel.worker import debugger


def never_calls_langchain(self, input):
    pass


class OwnTool(BaseTool):
    invoke = ainvoke = run = arun = never_calls_langchain


class OwnChatModel(BaseChatModel):
    invoke = ainvoke = never_calls_langchain


class OwnLLM(BaseLLM):
    invoke = ainvoke = never_calls_langchain


class OtherStore(InMemoryStore):
    """No graph is compiled with it, so only a store overlay has it patched."""


@tool
def look(runtime: ToolRuntime) -> str:
    """Counts the messages."""
    return str(len(runtime.state["messages"]))


def record_a_graph():
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([look])).add_edge(START, "tools")
    ask = AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}])
    assert statereel.run(graph.compile(store=InMemoryStore()), {"messages": [ask]}).status == "done"


def add_store_overlay():
    patch_every_store()
    patch_every_checkpointer()


ACTIONS = {
    "ON_INSTALL": install.install,
    "WHILE_RECORDING": record_a_graph,
    "WITH_A_STORE_OVERLAY": add_store_overlay,
    "WHEN_TRACING": record_everything,
    "IN_A_WORKER": lambda: debugger.attach(debugger.Console(lambda prompt: None, False, [])),
}


def listed_in(group):
    """Returns each listed attribute as (owner, name, is_of_subclasses), for the libraries that are installed."""
    listed = []
    for patch in getattr(install, group):
        for owner, names in patch.replaces.items():
            with suppress(ModuleNotFoundError):
                listed += [(pkgutil.resolve_name(owner.rstrip("+")), name, "+" in owner) for name in names.split()]
    return listed


def attributes():
    """Returns every module and class that is not statereel's, each with a copy of its attributes."""
    modules = [module for module in sys.modules.values() if type(module) is ModuleType]
    owners = {id(owner): owner for owner in [*modules, *subclasses_of(object)]}.values()
    return [(owner, dict(vars(owner))) for owner in owners if not name_of(owner).startswith("statereel")]


def name_of(owner):
    return owner.__name__ if type(owner) is ModuleType else f"{owner.__module__}:{owner.__qualname__}"


def replaced_since(before):
    """Yields each function or module that was replaced, and each method that a class now overrides."""
    for owner, old in before:
        for name, value in vars(owner).items():
            if name in old:
                if old[name] is not value and (callable(old[name]) or isinstance(old[name], ModuleType | classmethod)):
                    yield owner, name
            elif isinstance(owner, type) and isinstance(value, FunctionType | classmethod):
                yield owner, name


def matches(entry, change):
    (listed, name, is_of_subclasses), (owner, changed) = entry, change
    return name == changed and (listed in getattr(owner, "__mro__", ())[1:] if is_of_subclasses else listed is owner)


def is_defined(owner, name, is_of_subclasses):
    """Returns whether there is anything to replace. Some methods exist only in some versions or subclasses."""
    return any(name in vars(kind) for kind in subclasses_of(owner)) if is_of_subclasses else hasattr(owner, name)


def main():
    listed, differences = {group: listed_in(group) for group in ACTIONS}, {}
    for group, action in ACTIONS.items():
        before = attributes()
        action()
        changes, entries = list(replaced_since(before)), listed[group]
        unlisted = [change for change in changes if not any(matches(entry, change) for entry in entries)]
        unused = [entry for entry in entries if not any(matches(entry, change) for change in changes)]
        differences[group] = {
            "not listed": [f"{name_of(owner)}.{name}" for owner, name in unlisted],
            "not replaced": [f"{name_of(entry[0])}.{entry[1]}" for entry in unused if is_defined(*entry)],
        }
    print(json.dumps(differences))


if __name__ == "__main__":
    main()
