"""Sound: an agent polls a job that is pending three times before it is ready."""

from itertools import count

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kw):
        return self

    def _generate(self, messages, *a, **kw):
        return ChatResult(generations=[ChatGeneration(message=script(messages))])


dials, polls = count(), count()


def script(messages):
    if messages[-1].text == "ready":
        return AIMessage("The job is ready.")
    return AIMessage("", tool_calls=[{"name": "status", "args": {}, "id": f"c{len(messages)}"}])


def status() -> str:
    """Poll the job."""
    if (n := next(polls)) == 0:
        raise ConnectionError("blip")
    return "ready" if n > 3 else "pending"


def connect(state: MessagesState):
    if next(dials) < 2:
        raise ConnectionError("blip")


agent = create_agent(Model(), [status], middleware=[ToolRetryMiddleware(initial_delay=0.01)])
b = (
    StateGraph(MessagesState)
    .add_node(connect, retry_policy=RetryPolicy(initial_interval=0.01))
    .add_node("agent", agent)
)
graph = b.add_edge(START, "connect").add_edge("connect", "agent").compile()
