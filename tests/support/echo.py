"""A chat model that keeps what it is sent, for tests of changed requests that need no provider."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr


class Echo(BaseChatModel):
    """Replies with `reply(messages, options)`, by default the texts that it was sent."""

    temperature: float = 1.0
    _heard: list = PrivateAttr(default_factory=list)
    _reply: object = None

    def __init__(self, reply=None, **fields):
        super().__init__(**fields)
        self._reply = reply

    @property
    def _llm_type(self):
        return "echo"

    @property
    def heard(self):
        return self._heard

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self._heard.append(" | ".join(message.text for message in messages))
        reply = self._reply(messages, options) if self._reply else self._heard[-1]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply) if isinstance(reply, str) else reply)])
