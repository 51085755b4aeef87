"""Long-term memory in a store. Facts are kept per user and are available across threads."""

from dataclasses import dataclass
from uuid import uuid4

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore

SOURCE = "https://docs.langchain.com/oss/python/langgraph/add-memory"


@dataclass
class Context:
    user_id: str


def remember(state: MessagesState, runtime: Runtime[Context]):
    text = state["messages"][-1].content
    if text.startswith("Remember: "):
        fact = {"text": text.removeprefix("Remember: ")}
        runtime.store.put(("facts", runtime.context.user_id), uuid4().hex, fact)
    return {}


def reply(state: MessagesState, runtime: Runtime[Context]):
    items = runtime.store.search(("facts", runtime.context.user_id))
    known = ", ".join(sorted(item.value["text"] for item in items))
    return {"messages": [AIMessage(f"On file: {known or 'nothing'}")]}


builder = StateGraph(MessagesState, context_schema=Context)
builder.add_sequence([remember, reply])
builder.add_edge(START, "remember")
builder.add_edge("reply", END)
graph = builder.compile(checkpointer=InMemorySaver(), store=InMemoryStore())


def main():
    def say(user, thread, text):
        config = {"configurable": {"thread_id": thread}}
        result = graph.invoke({"messages": [HumanMessage(text)]}, config, context=Context(user))
        return [m.content for m in result["messages"]]

    say("u1", "a", "Remember: aisle seat")
    assert len(say("u1", "a", "Remember: no nuts")) == 4
    assert say("u1", "b", "Hello.") == ["Hello.", "On file: aisle seat, no nuts"]
    assert say("u2", "c", "Hello.") == ["Hello.", "On file: nothing"]


if __name__ == "__main__":
    main()
