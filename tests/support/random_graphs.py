"""Seeded graphs whose nodes make every kind of mistake, and a person who edits, branches and continues at random."""

import random
import threading
from collections import defaultdict
from contextlib import suppress
from itertools import count
from typing import Annotated, Any

from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import RetryPolicy, Send, interrupt
from pydantic import create_model, field_validator

import statereel
from statereel.errors import Refused
from tests.support.bugs import schema
from tests.support.graphs import answers, asks

LOCKS = [threading.Lock(), threading.RLock()]


def _add(old, new):
    """Each call of a subgraph doubles a list, which must stop somewhere."""
    return (old + new)[-30:]


def _not_negative(value):
    if isinstance(value, int) and value < 0:
        raise ValueError("negative")
    return value


class Careless:
    def __init__(self, seed):
        self.seed, self.dice = seed, random.Random(seed)
        reducer = self.dice.choice([add_messages] * 4 + [_add])
        fields = {"messages": Annotated[list, reducer], "log": Annotated[list, _add], "value": Any, "n": int}
        self.state = schema(**fields)
        if self.dice.random() < 0.25:
            defaults = {"messages": [], "log": [], "value": None, "n": 0}
            self.state = create_model(
                "Checked",
                __validators__={"positive": field_validator("n")(_not_negative)},
                **{name: (kind, defaults[name]) for name, kind in fields.items()},
            )
        self.calls = defaultdict(count)
        self.graph = self._builder("", depth=0).compile()

    def _builder(self, prefix, depth):
        dice, builder, last = self.dice, StateGraph(self.state), START
        for position in range(dice.randint(2, 4)):
            name = f"{prefix}{dice.choice(['tools', 'model'])}{position}"
            kind = dice.choice(["node"] * 4 + (["graph", "own", "called", "sent", "pair"] if depth < 2 else []))
            if kind in ("node", "pair"):
                policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=ConnectionError)
                builder.add_node(name, self._node(name), retry_policy=policy)
            else:
                inner = self._builder(f"{name}_", depth + 1).compile(checkpointer=True if kind == "own" else None)
                builder.add_node(name, _calling(inner) if kind == "called" else inner)
            if kind == "sent":
                builder.add_conditional_edges(last, _sending(name))
            else:
                builder.add_edge(last, name)
            if kind == "pair":
                builder.add_node(f"{name}_too", self._node(f"{name}_too")).add_edge(last, f"{name}_too")
            last = name
        return builder

    def _node(self, name):
        def node(state):
            tag = f"{name}-{next(self.calls[name])}"
            return _mistake(random.Random(f"{self.seed} {tag}"), tag, state if isinstance(state, dict) else vars(state))

        node.__name__ = name
        if self.dice.random() < 0.25:
            return self.dice.choice([_sets_n, _says_hello])  # their source shows that they read nothing
        return node

    def runs(self, actions):
        """The run after each action, which may be a new branch."""
        run = statereel.run(self.graph, {"messages": [HumanMessage("hi", id="hi")]}, config={"max_concurrency": 1})
        yield run
        for turn in range(actions):
            with suppress(Refused):
                run = self._act(run, f"turn-{turn}")
                yield run

    def _act(self, run, tag):
        dice = self.dice
        at = dice.randrange(len(run.snapshots)) if dice.random() < 0.25 else -1
        messages = [item for item in run.snapshots[at].values.get("messages", []) if isinstance(item, dict)]
        choice = dice.random()
        if choice < 0.25 and messages:
            return run.edit(remove=dice.choice(messages[-6:])["id"], at=at)
        if choice < 0.35:
            return run.edit({"messages": [answers(dice.choice("abc"), id=tag)], "n": 1}, at=at)
        if run.interrupts and at == -1:
            return run.invoke(resume="yes")
        if run.snapshots[at].next and choice < 0.8:
            return run.invoke(at=at)
        said = [item for item in messages if item["type"] in ("human", "ai")][: dice.choice([0, 0, 3])]
        again = [{"type": item["type"], "content": item["content"], "id": f"{tag}-{i}"} for i, item in enumerate(said)]
        return run.invoke({"messages": [*again, HumanMessage("more", id=tag)], "n": 0}, at=at)


def _sets_n(state):
    return {"n": 2}


def _says_hello(state):
    return {"log": ["hello"]}


def _calling(inner):
    return lambda state: {"messages": inner.invoke(state)["messages"]}


def _sending(name):
    return lambda state: [Send(name, state), Send(name, state)]


def _mistake(dice, tag, state):
    messages, call = state.get("messages", []), dice.choice("abc")

    def rounds():
        pairs = [(asks(f"{tag}-{n}", id=f"{tag}-a{n}"), answers(f"{tag}-{n}", id=f"{tag}-r{n}")) for n in range(2)]
        return {"messages": [message for pair in pairs for message in pair]}

    def send_the_end():
        FakeListChatModel(responses=["ok"]).invoke([m for m in messages[-2:] if m.type != "remove"] or "hi")
        return dice.choice([dict, dict, fail])()

    def fail():
        raise dice.choice([ConnectionError, ConnectionError, KeyError])(tag)

    def remove():
        return {"messages": [RemoveMessage(id=dice.choice(messages).id)] if messages else []}

    def ask():
        interrupt(dice.choice(["Sure?", "Sure?", LOCKS[0]]))

    mistakes = [
        rounds,
        rounds,
        remove,
        remove,
        send_the_end,
        fail,
        ask,
        lambda: {"messages": [asks(call, id=tag)]},
        lambda: {"messages": [asks(call, id=tag)]},
        lambda: {"messages": [answers(call, id=tag)]},
        lambda: {"messages": [answers(call, id=tag)]},
        lambda: {"messages": [AIMessage("Hello", id=tag)]},
        lambda: {"messages": [HumanMessage("Hurry", id=tag)]},
        lambda: {"log": [*state.get("log", [])[:20], tag]},
        lambda: {"value": dice.choice([{"pool": [dice.choice(LOCKS)]}, "x" * dice.randrange(200_000), [tag]])},
        lambda: {"n": dice.choice([1, -1, "three"]), "valeu": 1},
        lambda: state.get("log", []).append(tag),
    ]
    return dice.choice(mistakes)()
