"""Without state_schema the state has no user_name, and LangGraph drops the write without a word."""

from dataclasses import dataclass
from typing import Any, NotRequired

from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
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
    update["messages"] = [ToolMessage(f"Loaded user name: {name}", tool_call_id=runtime.tool_call_id)]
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
        context_schema=Context,
    )


GUIDE = {
    "prompt": "Greet the current user.",
    "context": {"user_name": "小明"},
    "pair": "greeter",
    "try": [
        {
            "label": "Redo the tool step on greeter",
            "expect": "With the field declared, the write lands.",
            "before": "tools",
            "when": lambda state: state["messages"][-1].tool_calls[0]["name"] == "load_user_name",
            "graph": "greeter",
            "continue": True,
        }
    ],
}
