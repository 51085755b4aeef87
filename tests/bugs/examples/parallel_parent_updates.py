"""Two tools each send an update to the parent graph in one step; only one update arrives."""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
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


class State(MessagesState):
    flight: str
    hotel: str


def script(messages):
    return AIMessage("", tool_calls=[{"name": n, "args": {}, "id": n} for n in ("book_flight", "book_hotel")])


def book_flight():
    """Book a flight."""
    return Command(graph=Command.PARENT, update={"flight": "booked"})


def book_hotel():
    """Book a hotel."""
    return Command(graph=Command.PARENT, update={"hotel": "booked"})


graph = (
    StateGraph(State)
    .add_node("planner", create_agent(Model(), [book_flight, book_hotel]))
    .add_edge(START, "planner")
    .compile()
)
