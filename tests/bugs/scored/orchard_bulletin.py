"""A node where two branches of unequal length meet runs once per branch, the first time on half of the findings.

Source: https://github.com/langchain-ai/langgraph/issues/5979
Right finding: `publish` has separate edges from `frost` and `spray_plan`, which finish in different steps, so it runs
twice and two bulletins go out, the first without the spray plan.
Cure: join the branches with one edge, add_edge(["frost", "spray_plan"], "publish").
"""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import END, START, MessagesState, StateGraph


class Writer(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Bulletin: " + messages[-1].content))])


def frost(state):
    return {"messages": [AIMessage("Frost is likely on Friday.", name="frost")]}


def pests(state):
    return {"messages": [AIMessage("Moth traps are filling up.", name="pests")]}


def spray_plan(state):
    return {"messages": [AIMessage("Spray the east rows on Monday.", name="spray_plan")]}


def main(fixed=False):
    model, sent = Writer(), []

    def publish(state):
        findings = " ".join(m.content for m in state["messages"] if m.name)
        bulletin = model.invoke([SystemMessage("Write the growers' bulletin."), HumanMessage(findings)])
        sent.append(bulletin.content)
        return {"messages": [bulletin]}

    builder = StateGraph(MessagesState)
    for node in (frost, pests, spray_plan, publish):
        builder.add_node(node)
    builder.add_edge(START, "frost")
    builder.add_edge(START, "pests")
    builder.add_edge("pests", "spray_plan")
    if fixed:
        builder.add_edge(["frost", "spray_plan"], "publish")
    else:
        builder.add_edge("frost", "publish")
        builder.add_edge("spray_plan", "publish")
    builder.add_edge("publish", END)
    builder.compile().invoke({"messages": [HumanMessage("Send this week's bulletin.")]})
    assert ["Spray" in text for text in sent] == ([True] if fixed else [False, True])
