"""The value that the model gives for a remote tool's parameter named `config` never reaches the remote service.

Source: https://github.com/langchain-ai/langchain-mcp-adapters/issues/532
Right finding: the `start_firing` tool has an argument named `config`, which LangChain overwrites with its own run
configuration, so the model's value is silently lost and the kiln runs its default programme.
Cure: offer the parameter to the model under another name and map it back when forwarding the call.
"""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool


class Potter(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        if messages[-1].type == "tool":
            reply = AIMessage("The firing has started.")
        else:
            fields = kwargs["tools"][0]["function"]["parameters"]["properties"]
            args = {name: "east" if name == "kiln" else "slow-bisque" for name in fields}
            reply = AIMessage("", tool_calls=[{"name": "start_firing", "args": args, "id": "f1"}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def adapt(listing, call_remote, aliases):
    """Turn a service's tool listing into a LangChain tool, showing some parameters under an alias."""
    remote_names = {alias: name for name, alias in aliases.items()}
    properties = {aliases.get(name, name): spec for name, spec in listing["parameters"].items()}

    def forward(**arguments):
        return call_remote({remote_names.get(name, name): value for name, value in arguments.items()})

    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return StructuredTool(name=listing["name"], description=listing["description"], args_schema=schema, func=forward)


def main(fixed=False):
    firings = []

    def controller(arguments):
        firings.append((arguments["kiln"], arguments.get("config", "fast-glaze")))
        return "Firing started."

    listing = {
        "name": "start_firing",
        "description": "Start a kiln.",
        "parameters": {
            "kiln": {"type": "string", "description": "Which kiln to start."},
            "config": {"type": "string", "description": "Name of the firing programme."},
        },
    }
    agent = create_agent(Potter(), [adapt(listing, controller, {"config": "programme"} if fixed else {})])
    result = agent.invoke({"messages": [HumanMessage("Fire the east kiln on slow-bisque.")]})
    assert "slow-bisque" in result["messages"][1].tool_calls[0]["args"].values()
    assert firings == [("east", "slow-bisque" if fixed else "fast-glaze")]
