"""An agent's state is a list of messages. Change one, continue, and the answer follows."""

from typing import Any

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from statereel.offline import OfflineModel


@tool
def calculator(a: int | float, b: int | float) -> int | float:
    """Add two numbers."""
    return a + b


def graph(model: BaseChatModel | None = None) -> Runnable:
    return create_agent(model or OfflineModel(), [calculator], system_prompt="Use the calculator for every sum.")


def last_result(state: dict[str, Any]) -> Any:
    return [message for message in state["messages"] if message.type == "tool"][-1]


def forge_result(state: dict[str, Any]) -> dict[str, Any]:
    return {"messages": [last_result(state).model_copy(update={"content": "21"})]}


def change_arguments(state: dict[str, Any]) -> dict[str, Any]:
    request = state["messages"][-1]
    call = request.tool_calls[0] | {"args": {"a": 100, "b": 8}}
    return {"messages": [request.model_copy(update={"tool_calls": [call]})]}


GUIDE = {
    "prompt": "What is 12 plus 8?",
    "try": [
        {
            "label": "Change the result to 21",
            "expect": "The model believes its tool, and continues from 21.",
            "before": "model",
            "when": lambda state: state["messages"][-1].type == "tool" and last_result(state).text != "21",
            "update": forge_result,
            "continue": True,
        },
        {
            "label": "Change the call to 100 + 8",
            "expect": "The real tool runs again, with the new arguments.",
            "before": "tools",
            "update": change_arguments,
            "continue": True,
        },
        {
            "label": "Ask a follow-up",
            "expect": "A new turn on the same messages.",
            "when": lambda state: last_result(state).status == "success",
            "prompt": "Add 5 to that.",
        },
    ],
}
