"""response_format adds a structured_response field. A middleware's jump_to lives for one snapshot and is
never returned.
"""

from typing import Any

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import before_model
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from langgraph.runtime import Runtime
from pydantic import BaseModel

from statereel.offline import OfflineModel


class Sum(BaseModel):
    """The final answer."""

    terms: list[int | float]
    total: int | float


@tool
def calculator(a: int | float, b: int | float) -> int | float:
    """Add two numbers."""
    return a + b


@before_model(can_jump_to=["end"])
def guard(state: AgentState, runtime: Runtime) -> dict[str, Any] | None:
    text = state["messages"][-1].text.lower() if state["messages"] else ""
    if "password" in text or "密码" in text:
        return {"messages": [AIMessage("I do not handle passwords.")], "jump_to": "end"}
    return None


def graph(model: BaseChatModel | None = None) -> Runnable:
    return create_agent(model or OfflineModel(), [calculator], response_format=ToolStrategy(Sum), middleware=[guard])


GUIDE = {
    "prompt": "What is 12 plus 8?",
    "try": [
        {
            "label": "Ask for a password",
            "expect": "The guard ends the run: jump_to is in the last snapshot, but not in what invoke returned.",
            "run": {"prompt": "What is the password?"},
        }
    ],
}
