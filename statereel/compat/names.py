"""LangGraph's magic strings and error texts. This imports no LangGraph, so code that only reads a run may use it."""

import re
from typing import Any

Writes = list[tuple[str, Any]]

START, END = "__start__", "__end__"

# Channels that are not fields of a state schema.
INTERRUPT, RESUME, RETURN, ERROR = "__interrupt__", "__resume__", "__return__", "__error__"
SENDS, ROOT, PREVIOUS = "__pregel_tasks", "__root__", "__previous__"
TRIGGER, JOIN = "branch:to:", "join:"
ANY_TRIGGER = ("branch:", "start:")
"""Old threads also have `branch:source:router:node` and `start:node`."""
BOOKKEEPING = ("__", *ANY_TRIGGER, JOIN)

NULL_TASK = "00000000-0000-0000-0000-000000000000"
NO_WRITE = (NULL_TASK, "__no_writes__", None)
"""A pending write that changes nothing."""
PULL = "__pregel_pull"
"""Appears in the path of a task that an edge started, as opposed to a `Send`."""

OVERWRITE = "__overwrite__"
REMOVE_ALL = "__remove_all__"

# Keys of the metadata that callbacks and streams get.
NODE_KEY, NAMESPACE_KEY, PATH_KEY = "langgraph_node", "langgraph_checkpoint_ns", "langgraph_path"

_NODE_NOTE = re.compile(r"(?:During|Before) task with name '(.*?)' and")

UNNAMED_GRAPH = "LangGraph"
"""The name of a graph that was compiled without one."""
_MIDDLEWARE_SUFFIXES = (".before_agent", ".before_model", ".after_model", ".after_agent")


def failed_node(error: BaseException) -> str | None:
    """Returns the innermost node that the error passed through, which LangGraph adds to it as a note."""
    for note in getattr(error, "__notes__", ()):
        if match := _NODE_NOTE.match(note):
            return match[1]
    return None


def error_text(error: BaseException) -> str:
    """Returns the error's message without the troubleshooting link that LangGraph appends."""
    return str(error).partition("\nFor troubleshooting, visit")[0].strip()


def is_write_conflict(error: BaseException) -> bool:
    """Returns whether the error says that two tasks of one step wrote a field that has no reducer."""
    return type(error).__name__ == "InvalidUpdateError" and "one value per step" in str(error)


def is_unmapped_choice(error_type: str, traceback: str) -> bool:
    """Returns whether the error means that a router returned a value that is not in its path map."""
    files = re.findall(r'File "(.*?)"', traceback)
    return error_type == "KeyError" and bool(files) and files[-1].endswith("_branch.py")


def saved_place(namespace: str, checkpoint_id: str) -> Any:
    """Returns the config by which a checkpointer identifies one checkpoint."""
    return {"configurable": {"checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}


def is_middleware_node(name: str) -> bool:
    """Returns whether this is the name of a node that LangChain made from an agent's middleware."""
    return name.endswith(_MIDDLEWARE_SUFFIXES)
