"""Values share what did not change, and still read back as they were at each moment."""

import dataclasses
import functools
import itertools
import operator
import random
from collections import defaultdict
from typing import Annotated, Any, TypedDict

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import add_messages
from pydantic import BaseModel, field_serializer, field_validator

import statereel
from benchmarks import shapes
from statereel.codec import encoder as walk
from statereel.codec.encoder import Encoder
from statereel.codec.serialization import NotRestorable, deserialize
from statereel.model import deltas
from statereel.model.json_text import dumps
from statereel.model.records import to_json
from statereel.model.values import Values
from tests.support.graphs import chain
from tests.support.random_values import Job, Note, altered, exactly, fresh, words


@pytest.mark.parametrize("seed", range(20))
def test_every_version_reads_back_and_has_the_ref_that_it_would_have_alone(seed):
    draw = random.Random(seed)
    encoder, value, versions = Encoder(Values()), [fresh(draw), fresh(draw)], []
    for _ in range(25):
        value = altered(draw, value)
        ref = encoder.put(value, "field")
        alone = Values()
        assert ref == Encoder(alone).put(value)
        versions.append((ref, exactly(value), alone))
    cold = Values(dict(encoder.table.nodes))
    for ref, expected, alone in draw.sample(versions, 3):
        assert dumps(cold.view(ref)) == expected
        assert exactly(deserialize(cold, ref)) == exactly(deserialize(alone, ref))


def stamp(old, new):
    for message in old:
        message.additional_kwargs["n"] = len(old)
    return old + new


class Mixed(TypedDict):
    messages: Annotated[list, add_messages]
    items: Annotated[list, operator.add]
    stamped: Annotated[list, stamp]
    value: Any


@pytest.mark.parametrize("seed", range(8))
def test_a_change_in_place_shows_at_its_step_and_is_laid_to_a_node_only_if_the_node_made_it(seed):
    draw, received, mutated = random.Random(seed), [], []

    def work(state):
        before = {name: exactly(value) for name, value in state.items()}
        target = draw.choice(["messages", "items", "value", None])
        if target == "messages":
            draw.choice(state[target]).content += "!"
        elif target:
            state[target][0] = altered(draw, state[target][0])
        received.append(before)
        mutated.append({name for name, value in state.items() if exactly(value) != before[name]})
        writes = {"messages": [AIMessage("new")], "items": [fresh(draw, 1)], "stamped": [AIMessage("new", id="s")]}
        return {name: value for name, value in writes.items() if draw.random() < 0.5}

    history = [HumanMessage(str(n)) for n in range(12)]
    given = {"messages": history, "items": [fresh(draw)], "stamped": [AIMessage("old", id="o")], "value": [fresh(draw)]}
    run = statereel.load(statereel.run(chain(Mixed, **{f"n{n}": work for n in range(12)}), given).id)
    assert run.status == "done"
    assert [{name: dumps(value) for name, value in s.values.items()} for s in run.snapshots[:-1]] == received
    assert [set(snapshot.tasks[0].mutated) for snapshot in run.snapshots[1:]] == mutated


@settings(max_examples=200)
@given(st.lists(st.lists(st.integers(0, 9), max_size=12), min_size=2, max_size=5), st.booleans())
def test_a_chain_of_patches_gives_each_text_back(versions, as_bytes):
    blocks = [words(random.Random(n), n * 25) for n in range(10)]
    texts = ["".join(blocks[n] for n in version) for version in versions]
    texts = [text.encode() for text in texts] if as_bytes else texts
    chain = [deltas.text_parts(old, new) for old, new in itertools.pairwise(texts)]
    assert [deltas.patched(texts[0], chain[:n]) for n in range(len(texts))] == texts


def stored(table):
    return sum(len(node.text) + len(node.blob or b"") for node in table.nodes.values())


def long_text(seed, length=200_000):
    return "".join(random.Random(seed).choices("abcdefgh ", k=length))


def set_row(array):
    array[70] = 0.5
    return array


def rename(jobs):
    jobs["team"][150].text = "renamed"
    return jobs


SMALL_CHANGES = {
    "a text that grows": (lambda: long_text(0), lambda text: text + "more"),
    "a text cut at its start": (lambda: long_text(0), lambda text: text[999:] + "more"),
    "a text edited twice": (lambda: long_text(0), lambda t: t[:500] + "one" + t[600:99_000] + "two" + t[99_000:]),
    "bytes": (lambda: long_text(0).encode(), lambda data: data[:5000] + b"new" + data[5000:]),
    "an array": (lambda: numpy.random.default_rng(0).random((500, 50)), set_row),
    "a set": (lambda: {long_text(n, 100) for n in range(2000)}, lambda items: items | {"new"}),
    "a long message": (
        lambda: [AIMessage(long_text(0), id="a")],
        lambda old: [AIMessage(old[0].content + "!", id="a")],
    ),
    "a model": (
        lambda: Note(text="", parts=[Note(text=long_text(n, 1000)) for n in range(200)]),
        lambda note: Note(text="", parts=[*note.parts, Note(text="new")]),
    ),
    "dataclasses, in place": (lambda: {"team": [Job(long_text(n, 1000), []) for n in range(200)]}, rename),
    "a defaultdict": (
        lambda: defaultdict(list, {str(n): [long_text(n, 1000)] for n in range(200)}),
        lambda lists: lists | {"new": []},
    ),
}


@pytest.mark.parametrize("name", SMALL_CHANGES)
def test_a_small_change_to_a_large_value_stores_little(name):
    make, change = SMALL_CHANGES[name]
    encoder, value = Encoder(Values()), make()
    first, size = encoder.put(value, "field"), stored(encoder.table)
    changed = change(value)
    ref = encoder.put(changed, "field")
    assert ref != first
    assert stored(encoder.table) - size < size / 20
    assert numpy.all(deserialize(Values(dict(encoder.table.nodes)), ref) == changed)


@pytest.mark.parametrize("name", ["a text that grows", "a model", "dataclasses, in place", "a defaultdict"])
def test_what_did_not_change_is_not_encoded_again(name, monkeypatch):
    make, change = SMALL_CHANGES[name]
    encoder, value, sizes, real = Encoder(Values()), make(), [], walk.leaf_of
    encoder.put(value, "field")
    monkeypatch.setattr(walk, "leaf_of", lambda part: sizes.append(len(exactly(part))) or real(part))
    encoder.put(change(value), "field")
    assert sum(sizes) < 200


def test_an_image_is_stored_once_as_it_was_given_and_in_its_message():
    encoder, blocks = Encoder(Values()), [{"type": "image_url", "image_url": {"url": long_text(0)}}]
    encoder.put({"messages": [{"role": "user", "content": blocks}]}, "input")
    encoder.put([HumanMessage(blocks, id="h")], "messages")
    assert stored(encoder.table) < 205_000


class Price(BaseModel):
    cents: int
    terms: str

    @field_validator("cents", mode="before")
    @classmethod
    def from_euros(cls, euros):
        return round(euros * 100)

    @field_serializer("cents")
    def to_euros(self, cents):
        return cents / 100


def test_a_large_model_with_a_serializer_of_its_own_continues_through_it():
    table = Values()
    assert deserialize(table, Encoder(table).put(Price(cents=2.5, terms=long_text(0)))).cents == 250


def test_a_large_model_from_elsewhere_is_built_only_if_its_class_is_allowed():
    table, note = Values(), Note(text=long_text(0), parts=[Job("a", [])])
    ref = Encoder(table).put(note)
    table.classes = {(Note.__module__, "Note"), (Job.__module__, "Job")}
    assert deserialize(table, ref) == note
    table.classes = set()
    assert deserialize(table, ref) == {"text": note.text, "parts": [{"text": "a", "parts": []}]}


class Lazy(BaseModel):
    text: str

    @functools.cached_property
    def length(self):
        return len(self.text)


@pytest.mark.parametrize("length", [5, 9000])
def test_reading_a_cached_property_changes_nothing(length):
    encoder, model = Encoder(Values()), Lazy(text="x" * length)
    ref = encoder.put(model, "field")
    assert model.length == length
    assert encoder.put(model, "field") == ref


def acquainted(count):
    people = [Job(f"person {n}", []) for n in range(count)]
    for person in people:
        person.parts = [other for other in people if other is not person]
    return people


@pytest.mark.parametrize("count", [8, 50])
def test_objects_that_point_at_each_other_show_once_and_their_changes_are_seen(count):
    encoder, people = Encoder(Values()), acquainted(count)
    ref = encoder.put(people, "field")
    assert encoder.put(people, "field") == ref
    assert stored(encoder.table) < 500 * count**2
    people[1].text = "renamed"
    assert dumps(encoder.table.view(encoder.put(people, "field"))).count("renamed") in range(1, 4)


def doubled(times, wrap):
    return functools.reduce(lambda value, _: wrap(value), range(times), "x")


@pytest.mark.parametrize(
    "make",
    [
        lambda: acquainted(600),
        lambda: dict(enumerate(acquainted(30))),
        lambda: doubled(50, lambda part: [part, part]),
        lambda: doubled(50, lambda part: {"a": part, "b": part}),
        lambda: doubled(50, lambda part: Note(text="", parts=[part, part])),
        lambda: AIMessage("hi", id="a", additional_kwargs={"all": doubled(50, lambda part: [part, part])}),
        lambda: numpy.zeros(60_000_000, dtype="uint8"),
        lambda: Job("a", [numpy.zeros(60_000_000, dtype="uint8")]),
    ],
)
def test_a_value_too_costly_to_record_is_a_small_placeholder(make):
    table, value = Values(), make()
    encoder = Encoder(table)
    ref = encoder.put(value, "field")
    assert encoder.put(value, "field") == ref
    assert '"$type"' in dumps(table.view(ref))
    assert stored(table) < 1_000_000
    with pytest.raises(NotRestorable):
        deserialize(table, ref)


def test_a_subgraph_that_is_handed_a_long_history_adds_each_id_without_storing_it_again():
    run = statereel.load(statereel.run(*shapes.subgraph_loop(12)).id)
    handed = [snapshot for snapshot in run.snapshots if snapshot.path and snapshot.source == "input"][-1]
    ids = [message["id"] for message in handed.values["messages"]]
    assert len(ids) == 22
    assert handed.changes[0].added == ids
    assert ids[0].encode() not in to_json(handed)


class Unbound:
    """As a web framework's proxy behaves outside a request."""

    def __getattribute__(self, name):
        raise RuntimeError("no request")


@dataclasses.dataclass
class Unready:
    text: str
    result: int = dataclasses.field(init=False)

    def __getattr__(self, name):
        raise RuntimeError("not yet")


@pytest.mark.parametrize("make", [Unbound, lambda: Unready(long_text(0))])
@pytest.mark.parametrize("wrap", [lambda part: part, lambda part: [part], lambda part: Job(long_text(1), [part])])
def test_a_value_whose_own_code_raises_is_a_placeholder(make, wrap):
    table = Values()
    assert '"$type"' in dumps(table.view(Encoder(table).put(wrap(make()))))


IN_PLACE = {
    "content": lambda message: setattr(message, "content", "other"),
    "an empty dict fills": lambda message: message.additional_kwargs.update(n=1),
    "an empty list fills": lambda message: message.invalid_tool_calls.append({"name": "x"}),
    "an extra field": lambda message: setattr(message, "extra", 1),
    "1 becomes True": lambda message: message.tool_calls[0]["args"].update(n=True),
    "an equal copy": lambda message: setattr(message, "response_metadata", {}),
    "a key is renamed": lambda message: (args := message.tool_calls[0]["args"]).update(m=args.pop("n")),
    "a block of content": lambda message: message.content[0].update(text="other"),
}


@pytest.mark.parametrize("change", IN_PLACE)
@pytest.mark.parametrize("at", [0, 127, 128, 290])
def test_a_change_in_place_is_seen_in_a_long_history_that_has_long_been_unchanged(change, at):
    def said(n):
        call = {"name": "look", "args": {"n": 1}, "id": f"c{n}"}
        return AIMessage([{"type": "text", "text": "old"}], tool_calls=[call], id=str(n))

    encoder, history = Encoder(Values()), [said(n) for n in range(280)]
    for step in (IN_PLACE[change], lambda message: message.response_metadata.update(late=1)):
        for _ in range(20):
            history = [*history, said(len(history))]
            encoder.put(history, "messages")
        step(history[at])
        assert encoder.put(history, "messages") == Encoder(Values()).put(history)
