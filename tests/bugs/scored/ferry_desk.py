"""An answered question is moved behind the newest one, so the model answers the old question again.

Source: https://github.com/bytedance/deer-flow/issues/3725
Right finding: Briefing.before_agent misses its earlier date note and repeats its id swap on the copy it made of the
first question; the copy's new id makes add_messages append it after the current question.
Cure: pass over undated notes when looking for the date, and never pick an already swapped copy as the target.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        reply = AIMessage(f"Answering: {messages[-1].text}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


TODAY = "2026-05-04"


class Briefing(AgentMiddleware):
    """Puts the date and the traveller's profile ahead of the opening question, by taking over its id."""

    def __init__(self, fixed):
        self.fixed = fixed

    def before_agent(self, state, runtime):
        notes = [m for m in state["messages"] if m.additional_kwargs.get("briefing")]
        questions = [m for m in state["messages"] if m.type == "human" and m not in notes]
        if self.fixed:
            notes = [m for m in notes if "day" in m.additional_kwargs]
            questions = [m for m in questions if not m.id.endswith("/asked")]
        if not questions or (notes and notes[-1].additional_kwargs.get("day") == TODAY):
            return None
        first = questions[0]
        day = SystemMessage(f"Today is {TODAY}.", id=first.id, additional_kwargs={"briefing": True, "day": TODAY})
        profile = HumanMessage("Profile: has a bicycle.", id=f"{first.id}/bio", additional_kwargs={"briefing": True})
        return {"messages": [day, profile, HumanMessage(first.content, id=f"{first.id}/asked")]}


def main(fixed=False):
    agent = create_agent(Scripted(), [], middleware=[Briefing(fixed)], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "ferry"}}
    questions = ["When is the first sailing?", "What does a return cost?", "Is there a cafe aboard?"]
    answers = [agent.invoke({"messages": [HumanMessage(q)]}, config)["messages"][-1].text for q in questions]
    if fixed:
        assert answers == [f"Answering: {q}" for q in questions]
    else:
        assert answers[1] == f"Answering: {questions[0]}"
        assert answers[2] != f"Answering: {questions[2]}"
