"""Sound: a supervisor hands off with Command.PARENT, passing the call and its result; the worker reports back."""

from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kw):
        return self

    def _generate(self, messages, *a, **kw):
        return ChatResult(generations=[ChatGeneration(message=script(messages))])


class State(AgentState):
    active: str


def script(messages):
    if messages[-1].type == "human":
        return AIMessage("", tool_calls=[{"name": "to_sales", "args": {}, "id": f"c{len(messages)}"}])
    return AIMessage("Here is the price.")


def to_sales(runtime: ToolRuntime):
    """Hand over to sales."""
    pair = [runtime.state["messages"][-1], ToolMessage("handed over", tool_call_id=runtime.tool_call_id)]
    return Command(graph=Command.PARENT, goto="sales", update={"active": "sales", "messages": pair})


boss, seller = create_agent(Model(), [to_sales], name="boss"), create_agent(Model(), [], name="seller")


def supervisor(state: State):
    return boss.invoke(state)


b = StateGraph(State).add_node(supervisor, destinations=("sales", END)).add_node("sales", seller)
graph = b.add_edge(START, "supervisor").add_edge("sales", "supervisor").compile()
