"""Names for `init_chat_model` that lead to the stand-in of `providers.py`, and small graphs around a model."""

import os
from contextlib import contextmanager

from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from tests.support.providers import Providers

NAMES = {
    "chat": "openai:other",
    "responses": "openai:codex",  # a name for which ChatOpenAI chooses the Responses API
    "anthropic": "anthropic:other",
    "gemini": "google_genai:other",
    "ollama": "ollama:other",
}
_PREFIXES = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OLLAMA_", "LANGSMITH_GATEWAY", "STATEREEL_API_KEY")


@contextmanager
def every_provider(monkeypatch):
    """Yields a stand-in that each provider's own variables point to, so that no client can reach a real one."""
    for name in [name for name in os.environ if name.startswith(_PREFIXES)]:
        monkeypatch.delenv(name)
    with Providers() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST"):
            monkeypatch.setenv(name, server.url)
        for name in ("OPENAI", "ANTHROPIC", "GOOGLE"):
            monkeypatch.setenv(f"{name}_API_KEY", f"the-{name.lower()}-key")
        yield server


@tool
def calculator(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
def search(query: str) -> str:
    """Look in the library."""
    return "Nothing."


def asking(ask):
    """Returns a graph of one node, which adds what `ask` returns for the state's messages."""
    return one_node(lambda state: {"messages": [ask(state["messages"])]})


def one_node(node):
    return StateGraph(MessagesState).add_node("ask", node).add_edge(START, "ask").compile()
