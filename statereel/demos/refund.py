"""A rerun does not undo a tool's side effect, and may repeat it. Reusing the recorded result prevents that."""

import secrets
from typing import Any

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from statereel.offline import OfflineModel


@tool
def refund(order: int, amount: int | float) -> str:
    """Pay an amount in dollars back for an order."""
    number = 100_000 + secrets.randbelow(900_000)  # stands for a payment service, which numbers each payment
    print(f"Paying out ${amount} as refund {number}")
    return f"Refund {number}: ${amount} for order {order}"


def graph(model: BaseChatModel | None = None) -> Runnable:
    return create_agent(model or OfflineModel(), [refund], system_prompt="Pay each refund once, and give its number.")


def double_the_amount(state: dict[str, Any]) -> dict[str, Any]:
    request = state["messages"][-1]
    call = request.tool_calls[0]
    doubled = call | {"args": call["args"] | {"amount": call["args"]["amount"] * 2}}
    return {"messages": [request.model_copy(update={"tool_calls": [doubled]})]}


GUIDE = {
    "prompt": "Refund $30 for order 17.",
    "try": [
        {
            "label": "Rerun the real tool",
            "expect": "A new refund number: the real tool has paid again.",
            "at": 1,
            "before": "tools",
            "continue": True,
            "replay": "none",
        },
        {
            "label": "Rerun with recorded answers",
            "expect": "A recorded call is not made again: it keeps its number, is marked replayed, and pays nothing.",
            "at": 1,
            "before": "tools",
            "continue": True,
            "replay": "tools",
        },
        {
            "label": "Double the amount",
            "expect": "An amount that was never paid has no recorded answer, so the run stops and asks you first.",
            "at": 1,
            "before": "tools",
            "update": double_the_amount,
            "continue": True,
            "replay": "tools",
        },
    ],
}
