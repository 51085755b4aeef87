"""LangGraph's magic strings and error texts. Imports no LangGraph, so code that only looks at a run may use it."""

import re
from typing import Any

# LangGraph's magic strings and error texts. Imports no LangGraph, so code that only looks at a run may use it.

Writes = list[tuple[str, Any]]

START, END = "__start__", "__end__"

# Channels that are no field of a state schema.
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
"""In a task's path: an edge started it, and not a Send."""

OVERWRITE = "__overwrite__"
REMOVE_ALL = "__remove_all__"

# Keys of the metadata that callbacks and streams get.
NODE_KEY, NAMESPACE_KEY, PATH_KEY = "langgraph_node", "langgraph_checkpoint_ns", "langgraph_path"

_NODE_NOTE = re.compile(r"(?:During|Before) task with name '(.*?)' and")


def failed_node(error: BaseException) -> str | None:
    """The innermost node that the error came through, which LangGraph adds as a note."""
    for note in getattr(error, "__notes__", ()):
        if match := _NODE_NOTE.match(note):
            return match[1]
    return None


def error_text(error: BaseException) -> str:
    """Without the link that LangGraph appends."""
    return str(error).partition("\nFor troubleshooting, visit")[0].strip()


def is_write_conflict(error: BaseException) -> bool:
    """Two tasks of one step wrote a field that has no reducer."""
    return type(error).__name__ == "InvalidUpdateError" and "one value per step" in str(error)


def is_unmapped_choice(error_type: str, traceback: str) -> bool:
    """A router returned what its path map has no key for."""
    files = re.findall(r'File "(.*?)"', traceback)
    return error_type == "KeyError" and bool(files) and files[-1].endswith("_branch.py")


def saved_place(namespace: str, checkpoint_id: str) -> Any:
    """The config by which a checkpointer names one checkpoint."""
    return {"configurable": {"checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}


UNNAMED_GRAPH = "LangGraph"


# How LangChain names the nodes that it makes of an agent's middleware. Imports no LangChain.

_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")


def is_middleware_node(name: str) -> bool:
    return name.endswith(_HOOKS)
