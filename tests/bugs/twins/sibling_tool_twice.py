"""One tool interrupts, and on resume the whole ToolNode runs again, so the tool beside it sends its mail twice.

Source: LibreChat-AI/agents 294. Input: prompt "go", then resume "blue".
Right finding (a warning): `send_mail` had finished in `tools` before `ask` paused, and ran again. Cure: one Send for each call.
"""

from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt

SENT = []


def send_mail(text: str) -> str:
    """Send a mail."""
    SENT.append(text)
    return "sent"


def ask(question: str) -> str:
    """Ask the user."""
    return interrupt(question)


def agent(state: MessagesState):
    if state["messages"][-1].type == "tool":
        return {"messages": AIMessage("Done.")}
    calls = [
        {"name": "send_mail", "args": {"text": "order placed"}, "id": "c1"},
        {"name": "ask", "args": {"question": "Colour?"}, "id": "c2"},
    ]
    return {"messages": AIMessage("", tool_calls=calls)}


def each_call(state: MessagesState):
    return [Send("tools", [call]) for call in state["messages"][-1].tool_calls] or END


def build(router):
    b = StateGraph(MessagesState).add_node(agent).add_node("tools", ToolNode([send_mail, ask])).add_edge(START, "agent")
    return b.add_conditional_edges("agent", router, ["tools", END]).add_edge("tools", "agent").compile()


graph = build(tools_condition)
fixed = build(each_call)


def drive(g, config):
    g.invoke({"messages": "go"}, config)
    g.invoke(Command(resume="blue"), config)
    return SENT
