"""A code-running graph fails with a serialization TypeError once it has a checkpointer. The
node saves every variable of the script in the state, including an imported module.
"""

from typing import Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph-codeact/issues/8"
NODES = {"run_script"}
FIELDS = {"variables"}


class State(TypedDict, total=False):
    script: str
    variables: dict[str, Any]


def write_script(state: State):
    return {"script": "import math\nside = math.sqrt(81)"}


def run_script(state: State):
    variables = dict(state.get("variables", {}))
    exec(state["script"], {}, variables)
    return {"variables": variables}


builder = StateGraph(State)
builder.add_node("write_script", write_script)
builder.add_node("run_script", run_script)
builder.add_edge(START, "write_script")
builder.add_edge("write_script", "run_script")
builder.add_edge("run_script", END)
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    try:
        graph.invoke({"variables": {}}, {"configurable": {"thread_id": "script"}})
    except TypeError as error:
        assert "not msgpack serializable" in str(error)
    else:
        raise AssertionError("the run finished")


if __name__ == "__main__":
    main()
