"""A message's text on any LangChain: `.text` is a method before 1.0, and a property since."""

from langchain_core.messages import BaseMessage

from statereel.model import messages


def text_of(message: BaseMessage) -> str:
    return messages.text_of(message.content)
