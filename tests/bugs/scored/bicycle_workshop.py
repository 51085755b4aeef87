"""After a tool hands the conversation to another node, the node that handed it over runs too, side by side with it.

Source: https://github.com/langchain-ai/langgraph/issues/6436
Right finding: `pass_to_mechanic` returns Command(goto="mechanic") while `tools` also has a fixed edge to `front_desk`;
the goto adds to that edge instead of replacing it, so both nodes run and the customer gets two clashing answers.
Cure: drop the fixed edge out of `tools`, and let the tool's Command alone choose the next node.
"""

from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command


class Staff(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        if not kwargs.get("tools"):
            reply = AIMessage("The wheel will be ready at noon.")
        elif messages[-1].type == "human":
            call = {"name": "pass_to_mechanic", "args": {"job": "true the rear wheel"}, "id": "h1"}
            reply = AIMessage("", tool_calls=[call])
        else:
            reply = AIMessage("I have no date for you yet; please call next week.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def pass_to_mechanic(job: str, runtime: ToolRuntime) -> Command:
    """Hand the customer and the job over to the mechanic."""
    receipt = ToolMessage(f"Handed over: {job}", tool_call_id=runtime.tool_call_id)
    return Command(goto="mechanic", update={"messages": [receipt]})


def main(fixed=False):
    model = Staff()

    def front_desk(state):
        prompt = SystemMessage("You greet customers and pass repairs on.")
        return {"messages": [model.bind_tools([pass_to_mechanic]).invoke([prompt, *state["messages"]])]}

    def mechanic(state):
        return {"messages": [model.invoke([SystemMessage("You schedule repairs."), *state["messages"]])]}

    builder = StateGraph(MessagesState)
    builder.add_node(front_desk)
    builder.add_node("tools", ToolNode([pass_to_mechanic]), destinations=("mechanic",))
    builder.add_node(mechanic)
    builder.add_edge(START, "front_desk")
    builder.add_conditional_edges("front_desk", tools_condition)
    if not fixed:
        builder.add_edge("tools", "front_desk")
    builder.add_edge("mechanic", END)
    result = builder.compile().invoke({"messages": [HumanMessage("My rear wheel wobbles.")]})
    answers = [m.content for m in result["messages"] if m.type == "ai" and m.content]
    assert "The wheel will be ready at noon." in answers
    assert len(answers) == (1 if fixed else 2)
