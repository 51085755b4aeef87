"""After the history is condensed, the agent posts reply upon reply to a message that nobody sent.

Source: https://github.com/langchain-ai/open-swe/pull/2211
Right finding: MemberCards.wrap_model_call restores a dropped card just before the trailing human messages; after a
tool result there are none, so the card ends each request in the human role and reads as a new inbound message.
Cure: remove the middleware; the caller sends the card with an inbound message whenever the thread lacks it.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        if not kwargs.get("tools"):
            reply = AIMessage("The alto lead shared the term's programme.")
        elif messages[-1].type == "human" and "Programme:" not in messages[-1].text and len(messages) < 14:
            call = {"name": "post", "args": {"text": "Rehearsal is at seven."}, "id": f"post{len(messages)}"}
            reply = AIMessage("", tool_calls=[call])
        else:
            reply = AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


CARD = "<member>Section lead, altos</member>"


class MemberCards(AgentMiddleware):
    def wrap_model_call(self, request, handler):
        messages = list(request.messages)
        if all(m.text != CARD for m in messages):
            at = len(messages)
            while at and messages[at - 1].type == "human":
                at -= 1
            messages.insert(at, HumanMessage(CARD))
        return handler(request.override(messages=messages))


def main(fixed=False):
    posted = []

    @tool
    def post(text: str) -> str:
        """Post a reply in the choir's channel."""
        posted.append(text)
        return "Posted."

    condense = SummarizationMiddleware(Scripted(), trigger=("tokens", 600), keep=("messages", 1))
    middleware = [condense] if fixed else [condense, MemberCards()]
    agent = create_agent(Scripted(), [post], middleware=middleware, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "choir"}}
    programme = "Programme: " + "a motet, then a folk song. " * 45
    for turn, text in enumerate([programme, programme[:1100] + " Second half.", "When is rehearsal?"]):
        history = agent.get_state(config).values.get("messages", [])
        introduce = all(m.text != CARD for m in history) if fixed else turn == 0
        agent.invoke({"messages": [HumanMessage(t) for t in ([CARD, text] if introduce else [text])]}, config)
    assert len(posted) == 1 if fixed else len(posted) >= 4
