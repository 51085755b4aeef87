"""An ordinary tool and a handoff are called together; the ordinary tool's result vanishes."""

from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kw):
        return self

    def _generate(self, messages, *a, **kw):
        return ChatResult(generations=[ChatGeneration(message=script(messages))])


def script(messages):
    return AIMessage(
        "", tool_calls=[{"name": "stock", "args": {}, "id": "c1"}, {"name": "to_billing", "args": {}, "id": "c2"}]
    )


def stock() -> str:
    """Count the stock."""
    return "4 left"


def to_billing(runtime: ToolRuntime):
    """Hand over to billing."""
    done = ToolMessage("handed over", tool_call_id=runtime.tool_call_id)
    return Command(graph=Command.PARENT, goto="billing", update={"messages": [*runtime.state["messages"], done]})


def billing(state: MessagesState):
    return {"messages": AIMessage("Billing here.")}


b = StateGraph(MessagesState).add_node("front", create_agent(Model(), [stock, to_billing]), destinations=("billing",))
graph = b.add_node(billing).add_edge(START, "front").compile()
