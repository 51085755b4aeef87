"""Each follow-up stores the tutor's previous reply a second time and sends both copies to the model.

Source: https://github.com/srtab/daiv/pull/1177
Right finding: the caller sends earlier assistant turns back under ids of its own, which the merge by id does not
match with the checkpointed replies, so `messages` gains a duplicate AIMessage.
Cure: the client sends only the learner's turns; the checkpoint already has the replies.
"""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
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
        reply = AIMessage(f"Here is a note on: {messages[-1].text}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def serve(agent, thread_id, transcript):
    """Run the agent on those messages of the transcript whose ids the thread does not have yet."""
    config = {"configurable": {"thread_id": thread_id}}
    known = {m.id for m in agent.get_state(config).values.get("messages", [])}
    kinds = {"user": HumanMessage, "assistant": AIMessage}
    fresh = [kinds[row["role"]](row["text"], id=row["id"]) for row in transcript if row["id"] not in known]
    return agent.invoke({"messages": fresh}, config)["messages"][-1].text


def main(fixed=False):
    agent = create_agent(Scripted(), [], system_prompt="You teach Portuguese.", checkpointer=InMemorySaver())
    questions = ["ser or estar?", "the personal infinitive?", "nasal vowels?"]
    transcript = []
    for number, question in enumerate(questions):
        transcript.append({"id": f"client-q{number}", "role": "user", "text": question})
        outgoing = [row for row in transcript if row["role"] == "user"] if fixed else transcript
        answer = serve(agent, "lesson", outgoing)
        transcript.append({"id": f"client-a{number}", "role": "assistant", "text": answer})
    stored = [m.text for m in agent.get_state({"configurable": {"thread_id": "lesson"}}).values["messages"]]
    if fixed:
        assert stored == [row["text"] for row in transcript]
    else:
        assert [stored.count(f"Here is a note on: {q}") for q in questions] == [2, 2, 1]
