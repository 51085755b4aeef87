"""What an older LangGraph or LangChain lacks. A test that uses such a thing is skipped there, and only there."""

import os

import pytest

from statereel.compat.versions import find

IN_OLDER_ENVIRONMENT = "STATEREEL_TEST_OLDER" in os.environ
"""Set by tests/compat/test_langgraph_versions.py. In statereel's own environment nothing may be missing."""


def newer(module, name):
    """The class or function, or else one that skips the test that calls it."""
    if found := find(module, name):
        return found
    assert IN_OLDER_ENVIRONMENT, f"{module} has no {name}"
    return lambda *arguments, **keywords: pytest.skip(f"needs {module}.{name}")


def needs(module, name):
    """A mark for a test, or for one of its cases."""
    return pytest.mark.skipif(IN_OLDER_ENVIRONMENT and not find(module, name), reason=f"needs {module}.{name}")


def agent(model, tools, **options):
    """The prebuilt agent of this version."""
    if create_agent := find("langchain.agents", "create_agent"):
        return create_agent(model, tools, **options)
    from langgraph.prebuilt import create_react_agent

    return create_react_agent(model, tools, **options)


AgentState = find("langchain.agents", "AgentState") or find("langgraph.prebuilt.chat_agent_executor", "AgentState")
