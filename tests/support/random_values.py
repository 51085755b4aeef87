"""Values of every shape, and random changes to them."""

import copy
import dataclasses
from collections import deque

import numpy
from langchain_core.messages import AIMessage
from pydantic import BaseModel, ConfigDict

from statereel.codec.json_view import view_of
from statereel.model.json_text import dumps


class Note(BaseModel):
    text: str
    parts: list = []


class Checked(BaseModel):
    model_config = ConfigDict(validate_assignment=True)
    text: str
    parts: list = []


@dataclasses.dataclass
class Job:
    text: str
    parts: list


@dataclasses.dataclass(slots=True)
class Slim:
    text: str
    parts: list


RECORDS = (Note, Checked, Job, Slim)


def words(draw, length):
    return "".join(draw.choices('abcdefgh \n"é😀', k=length))


def fresh(draw, depth=0):
    text = words(draw, draw.choice([3, 150, 1500, 5000]))
    makers = [
        lambda: text,
        lambda: draw.choice([0, 1, 1.0, True, None, 2.5, -0.0]),
        lambda: [draw.choice([0, 1, 2.5]) for _ in range(draw.choice([3, 40, 40, 4100]))],
        lambda: AIMessage(text, id=str(draw.random()), additional_kwargs={"n": 1}),
        lambda: numpy.arange(draw.choice([5, 3000])),
        lambda: {len(text), 7},
        lambda: deque([text, 1]),
    ]
    if depth < 2:
        parts = lambda: [fresh(draw, depth + 1) for _ in range(draw.choice([1, 2] if depth else [2, 10]))]  # noqa: E731
        makers += [
            parts,
            lambda: {f"k{i}": part for i, part in enumerate(parts())},
            lambda: draw.choice(RECORDS)(text=text, parts=parts()),
        ] * 3
    return draw.choice(makers)()


def altered(draw, value):
    """The value with one change somewhere inside, made in place or on a copy."""
    if draw.random() < 0.3:
        value = copy.deepcopy(value) if draw.random() < 0.3 else copy.copy(value)
    if isinstance(value, str):
        at = draw.choice([len(value), draw.randint(0, len(value))])
        return value[:at] + words(draw, 20) + value[at + draw.choice([0, 30]) :]
    if isinstance(value, AIMessage):
        target, key = draw.choice([(vars(value), "content"), (value.additional_kwargs, "n")])
        target[key] = altered(draw, target[key])
    elif isinstance(value, RECORDS):
        name = draw.choice(["text", "parts", "parts"])
        setattr(value, name, altered(draw, getattr(value, name)))
    elif isinstance(value, numpy.ndarray):
        value[draw.choice([0, -1])] += 1  # its view shows only the ends
    elif isinstance(value, set):
        value.add(draw.randrange(99))
    elif isinstance(value, dict):
        key, how = draw.choice(list(value)), draw.random()
        if how < 0.3:
            value[key if how < 0.15 else words(draw, 3)] = value.pop(key)
        else:
            value[key] = altered(draw, value[key])
    elif isinstance(value, list | deque):
        at, how = draw.randrange(len(value)), draw.random()
        if how < 0.2:
            value.insert(draw.choice([at, len(value)]), fresh(draw, 3))
        elif how < 0.3:
            value.append(value[at])
        elif how < 0.4 and len(value) > 1:
            del value[at]
        elif how < 0.45:
            value.reverse()
        else:
            value[at] = altered(draw, value[at])
    else:
        return draw.choice([0, 1, 1.0, True, False, 0.0])
    return value


def exactly(value):
    return dumps(view_of(value))
