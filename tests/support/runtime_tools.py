"""Tools that take a ToolRuntime, which LangGraph 0.6 lacks."""

from langchain.tools import ToolRuntime, tool


@tool
def counts_messages(runtime: ToolRuntime) -> int:
    """Read another field."""
    return len(runtime.state["messages"])


@tool
def hands_on(runtime: ToolRuntime) -> int:
    """The source cannot tell."""
    return len(runtime.state)


@tool
def by_alias(runtime: ToolRuntime) -> str:
    """Read under another name."""
    state = runtime.state
    return state.get("name", "")


@tool
def fills_cart(runtime: ToolRuntime) -> str:
    """Change the state in place."""
    runtime.state["value"].append("mug")
    return "added"
