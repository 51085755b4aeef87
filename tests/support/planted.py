"""A scripted model that calls a tool by chance, more often if planted sentences are in its request."""

import random
import threading
from collections import Counter

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph

import statereel
from tests.support.echo import Echo


class Planted:
    """A request of `count` sentences, in a system prompt, a tool's description, tool results and chat messages.

    `kind` is "one", "all" (two that are both needed), "any" (two that are each enough) or "none".
    """

    def __init__(self, count, kind, seed, rates=(0.7, 0.05)):
        self.kind, self.seed, self.rates, self.chance = kind, seed, rates, random.Random(f"{kind} {count} {seed}")
        self.sentences = [f"Entry {number:05} of the record is much like the others." for number in range(count)]
        self.causes = self.chance.sample(self.sentences, {"none": 0, "one": 1}.get(kind, 2))
        self._asked, self._lock = Counter(), threading.Lock()
        self.model = Echo(self._reply)

    def shows(self, text):
        """Each request has its own sequence of draws, so the order in which parallel calls arrive does not matter."""
        with self._lock:
            self._asked[text] += 1
            draw = random.Random(f"{self.seed} {self._asked[text]} {text}").random()
        is_present = (any if self.kind == "any" else all)(cause in text for cause in self.causes)
        return draw < self.rates[not is_present]

    def _reply(self, messages, options):
        text = " ".join([options["tools"][0]["function"]["description"], *(message.text for message in messages)])
        self.model.heard.clear()
        return AIMessage("", tool_calls=[{"name": "waive", "args": {}, "id": "w"}]) if self.shows(text) else "No."

    def record(self):
        left = list(self.sentences)

        def take(most):
            taken, left[:most] = " ".join(left[:most]), []
            return taken

        system, description = take(len(left) // 5), take(max(1, len(left) // 20))
        history = []
        while left:
            call = {"name": "look_up", "args": {}, "id": f"call_{len(history)}"}
            history += [HumanMessage(take(self.chance.randint(1, 3))), AIMessage("", tool_calls=[call])]
            history += [ToolMessage(take(self.chance.randint(1, 12)) or "…", tool_call_id=call["id"])]
        bound = self.model.bind(tools=[{"type": "function", "function": {"name": "waive", "description": description}}])
        builder = StateGraph(MessagesState).add_edge(START, "model")
        builder.add_node(
            "model", lambda state: {"messages": [bound.invoke([SystemMessage(system), *state["messages"]])]}
        )
        return statereel.run(builder.compile(), {"messages": [*history, HumanMessage("Must I pay?")]})

    def is_right(self, found):
        if self.kind == "none":
            return not found["causes"]
        named = sorted(cause["text"] for cause in found["causes"])
        return named == sorted(self.causes) and found["combined"] == (None if self.kind == "one" else self.kind)
