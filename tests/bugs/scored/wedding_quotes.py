"""A supervisor hands work to two agents in one reply, but only one of them ever runs.

Source: https://github.com/langchain-ai/langgraph-supervisor-py/issues/230
Right finding: `planner` runs each handoff call as a `tools` task of its own, so the two parent Commands are not merged;
the first to finish leaves the subgraph and the other handoff is silently lost.
Cure: run all the calls of one reply in a single ToolNode task (version="v1"), which merges their Sends.
"""

import warnings

from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command, Send

VENDORS = ("florist", "caterer")


class Planner(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        if messages[-1].type == "human":
            calls = [{"name": f"transfer_to_{v}", "args": {}, "id": f"call_{v}"} for v in VENDORS]
            reply = AIMessage("", tool_calls=calls)
        else:
            reply = AIMessage("Quotes: " + "; ".join(m.content for m in messages if m.name in VENDORS))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def handoff(vendor):
    @tool(f"transfer_to_{vendor}", description=f"Ask the {vendor} for a quote.")
    def transfer(runtime: ToolRuntime) -> Command:
        *earlier, request = runtime.state["messages"]
        own = [c for c in request.tool_calls if c["id"] == runtime.tool_call_id]
        receipt = ToolMessage(f"Passed to the {vendor}.", tool_call_id=runtime.tool_call_id)
        history = [*earlier, AIMessage("", tool_calls=own), receipt]
        return Command(graph=Command.PARENT, goto=[Send(vendor, {"messages": history})])

    return transfer


def vendor_node(vendor):
    def quote(state):
        return {"messages": [*state["messages"][-2:], AIMessage(f"the {vendor} asks 900", name=vendor)]}

    return quote


def main(fixed=False):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        planner = create_react_agent(Planner(), [handoff(v) for v in VENDORS], version="v1" if fixed else "v2")
    builder = StateGraph(MessagesState)
    builder.add_node("planner", planner, destinations=(*VENDORS, END))
    builder.add_edge(START, "planner")
    for vendor in VENDORS:
        builder.add_node(vendor, vendor_node(vendor))
        builder.add_edge(vendor, "planner")
    result = builder.compile().invoke({"messages": [HumanMessage("Get quotes for the flowers and the dinner.")]})
    quoted = [v for v in VENDORS if v in result["messages"][-1].content]
    assert len(quoted) == (2 if fixed else 1)
