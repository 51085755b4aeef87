"""A tool call with unparsable arguments ends the agent's run with an empty answer and no order placed.

Source: https://github.com/langchain-ai/langchain/issues/33504
Right finding: the `model` node's reply holds only `invalid_tool_calls`; the agent routes on `tool_calls` alone, so the
run ends with that call neither run nor answered, and the model never gets to correct it.
Cure: an after_model middleware answers each invalid call with an error ToolMessage and jumps back to the model.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import after_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool


class Clerk(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        last = messages[-1]
        if last.type == "human":
            broken = {"name": "order_loaves", "args": '{"kind": rye, "count": 6}', "id": "c1", "error": "Invalid JSON"}
            reply = AIMessage("", invalid_tool_calls=[broken])
        elif last.status == "error":
            reply = AIMessage(
                "", tool_calls=[{"name": "order_loaves", "args": {"kind": "rye", "count": 6}, "id": "c2"}]
            )
        else:
            reply = AIMessage("Six rye loaves are on order.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


@after_model(can_jump_to=["model"])
def answer_unparsable_calls(state, runtime):
    last = state["messages"][-1]
    if not isinstance(last, AIMessage) or not last.invalid_tool_calls:
        return None
    answers = [
        ToolMessage(f"{c['error']}. Send the call again.", name=c["name"], tool_call_id=c["id"], status="error")
        for c in last.invalid_tool_calls
    ]
    return {"messages": answers} if last.tool_calls else {"messages": answers, "jump_to": "model"}


def main(fixed=False):
    orders = []

    @tool
    def order_loaves(kind: str, count: int) -> str:
        """Put loaves on tomorrow's baking list."""
        orders.append((kind, count))
        return f"Listed {count} {kind} loaves."

    agent = create_agent(Clerk(), [order_loaves], middleware=[answer_unparsable_calls] if fixed else [])
    result = agent.invoke({"messages": [HumanMessage("Six rye loaves for tomorrow, please.")]}, {"recursion_limit": 20})
    last = result["messages"][-1]
    if fixed:
        assert orders == [("rye", 6)]
        assert last.content == "Six rye loaves are on order."
    else:
        assert orders == []
        assert last.content == "" and last.invalid_tool_calls
