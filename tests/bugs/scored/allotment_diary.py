"""A cache marker on a memory block that keeps changing pays for a cache write on every turn that is never read back.

Source: https://github.com/langchain-ai/deepagents/issues/3639
Right finding: `DiaryMemory` puts a second `cache_control` marker on the system message's memory block, which changes
each turn, so that block is written to the prompt cache anew on every request and never hit.
Cure: leave the memory block unmarked, so that only the unchanging instructions carry a marker.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import Field

ADVICE = "Advise on sowing, watering and crop rotation for a small plot on heavy clay. " * 80


class Adviser(BaseChatModel):
    model_name: str = "claude-sonnet-4-5"
    prefixes: set[str] = Field(default_factory=set)

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "anthropic", "ls_model_name": self.model_name, "ls_model_type": "chat"}

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        prefix, read, cached = "", 0, 0
        for block in messages[0].content:
            prefix += block["text"]
            if "cache_control" in block:
                cached = len(prefix) // 4
                read = cached if prefix in self.prefixes else read
                self.prefixes.add(prefix)
        total = len(prefix) // 4 + sum(len(m.text) // 4 for m in messages[1:])
        usage = {"input_tokens": total, "output_tokens": 6, "total_tokens": total + 6}
        usage["input_token_details"] = {"cache_read": read, "cache_creation": cached - read}
        return ChatResult(
            generations=[ChatGeneration(message=AIMessage("Noted; keep the bed moist.", usage_metadata=usage))]
        )


class DiaryMemory(AgentMiddleware):
    def __init__(self, diary, add_cache_control):
        self.diary, self.add_cache_control = diary, add_cache_control

    def wrap_model_call(self, request, handler):
        block = {"type": "text", "text": "Plot diary:\n" + "\n".join(self.diary)}
        if self.add_cache_control:
            block["cache_control"] = {"type": "ephemeral"}
        return handler(request.override(system_message=SystemMessage([*request.system_message.content, block])))


def main(fixed=False):
    diary = [f"Week {week}: weeded the beds and turned the compost." for week in range(1, 41)]
    prompt = SystemMessage([{"type": "text", "text": ADVICE, "cache_control": {"type": "ephemeral", "ttl": "1h"}}])
    memory = DiaryMemory(diary, add_cache_control=not fixed)
    agent = create_agent(Adviser(), system_prompt=prompt, middleware=[memory], checkpointer=InMemorySaver())
    details = []
    for crop in ("garlic", "broad beans", "onions", "peas"):
        result = agent.invoke({"messages": [HumanMessage(f"I sowed {crop}.")]}, {"configurable": {"thread_id": "plot"}})
        details.append(result["messages"][-1].usage_metadata["input_token_details"])
        diary.append(f"Sowed {crop}.")
    assert all(d["cache_read"] == len(ADVICE) // 4 for d in details[1:])
    assert all(d["cache_creation"] == 0 if fixed else d["cache_creation"] > 400 for d in details[1:])
