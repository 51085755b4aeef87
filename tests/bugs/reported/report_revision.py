"""The whole conversation disappears after a reviewer asks for a change. The messages field has
no reducer, and the review node returns only its own message while the other node carries the
history along.
"""

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel, Field

SOURCE = "https://github.com/zi-yue-1129/DATAGEN/issues/30"
NODES = {"review"}
FIELDS = {"messages"}


class State(BaseModel):
    messages: list[BaseMessage] = Field(default_factory=list)
    change_request: str = ""
    revise: bool = False


def analyst(state: State):
    draft = AIMessage(f"Draft for: {state.messages[0].content}")
    return {"messages": [*state.messages, draft]}


def review(state: State):
    if not state.change_request:
        return {"revise": False}
    request = HumanMessage(state.change_request)
    return {"messages": [request], "change_request": "", "revise": True}


def after_review(state: State):
    return "analyst" if state.revise else END


builder = StateGraph(State)
builder.add_node("analyst", analyst)
builder.add_node("review", review)
builder.add_edge(START, "analyst")
builder.add_edge("analyst", "review")
builder.add_conditional_edges("review", after_review, ["analyst", END])
graph = builder.compile()


def main():
    question = HumanMessage("Study the sales figures")
    result = graph.invoke({"messages": [question], "change_request": "Add a chart"})
    assert [m.content for m in result["messages"]] == ["Add a chart", "Draft for: Add a chart"]


if __name__ == "__main__":
    main()
