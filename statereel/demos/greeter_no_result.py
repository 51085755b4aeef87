"""A tool that returns a Command must put its own ToolMessage in the update, or the step fails."""

from dataclasses import dataclass
from typing import Any, NotRequired

from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langgraph.types import Command

from statereel.offline import OfflineModel


class State(AgentState):
    user_name: NotRequired[str]


@dataclass
class Context:
    user_name: str


@tool
def load_user_name(runtime: ToolRuntime[Context, Any]) -> Command:
    """Copy the current user's name into the state."""
    name = runtime.context.user_name
    update: dict[str, Any] = {"user_name": name}
    return Command(update=update)


@tool
def greet_user(runtime: ToolRuntime[Context, Any]) -> str:
    """Greet the user whose name is in the state."""
    name = runtime.state.get("user_name")
    return f"Hello, {name}!" if name else "No name in the state yet."


def graph(model: BaseChatModel | None = None) -> Runnable:
    return create_agent(
        model or OfflineModel(),
        [load_user_name, greet_user],
        system_prompt="Load the user's name, wait for the result, then greet them.",
        state_schema=State,
        context_schema=Context,
    )


GUIDE = {
    "prompt": "Greet the current user.",
    "context": {"user_name": "小明"},
    "pair": "greeter",
    "try": [
        {
            "label": "Continue on greeter",
            "expect": "The same state, fixed code: the run ends.",
            "before": "tools",
            "when": lambda state: state["messages"][-1].tool_calls[0]["name"] == "load_user_name",
            "graph": "greeter",
            "continue": True,
        }
    ],
}
