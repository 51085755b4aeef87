"""The thread id is the session's alone, so a second user with that session id is answered from the first one's history.

Source: ForceInjection/AI-fundamentals 17. The fault is in the caller.
Input: user u1 "My order is 4417", then user u2 "What is my order?". `fixed` is the same graph; `drive` adds the user to its thread id.
Right finding (a note): `user_id` changed within one thread while `messages` kept the earlier user's turns. Cure: key the thread by user too.
"""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kw):
        return self

    def _generate(self, messages, *a, **kw):
        return ChatResult(generations=[ChatGeneration(message=script(messages))])


class State(MessagesState):
    user_id: str


def script(messages):
    return AIMessage("Order 4417." if any("4417" in m.text for m in messages) else "I have no order for you.")


def agent(state: State):
    return {"messages": Model().invoke([("system", "You serve " + state["user_id"]), *state["messages"]])}


builder = StateGraph(State).add_node(agent).add_edge(START, "agent")
graph = builder.compile(name="faulty")
fixed = builder.compile(name="fixed")


def drive(g, config):
    for user, text in [("u1", "My order is 4417"), ("u2", "What is my order?")]:
        thread = "session-1" if g.name == "faulty" else user + ":session-1"
        out = g.invoke({"messages": text, "user_id": user}, {"configurable": {"thread_id": thread, "user_id": user}})
    return out["messages"][-1].text
