"""The offline model's refunds, and how a guide's steps choose recorded answers."""

import pytest

import statereel
from statereel.engine.driving.guide import try_step
from statereel.engine.driving.session import Session
from statereel.errors import Refused
from statereel.model.requests import Cursor, Options, Try
from statereel.offline.refunds import read_refund
from statereel.store import Store
from tests.test_demos import pressed
from tests.test_guides import refunds


@pytest.mark.parametrize(
    ("prompt", "arguments"),
    [
        ("Refund $30 for order 17.", {"order": 17, "amount": 30}),
        ("please refund order #4, 12.50 dollars", {"order": 4, "amount": 12.5}),
        ("给订单 17 退款 30 美元", {"order": 17, "amount": 30}),
        ("Do not refund $30 for order 17", None),
        ("Refund 3 0 for order 17", None),
        ("Refund $1,500 for order 17", None),
    ],
)
def test_only_a_plain_request_is_read_as_a_refund(prompt, arguments):
    assert read_refund(prompt) == arguments


def test_a_step_takes_the_replay_of_its_options_only_where_it_goes_back():
    def first_step_on(run):
        with Store() as store:
            return statereel.load(try_step(Session(store), Try(Cursor(run.id), 0, Options(replay="tools"))).id)

    assert refunds(first_step_on(statereel.run("refund"))) == ["recorded"]
    assert refunds(first_step_on(statereel.run("refund", pause_before="tools"))) == ["live"]


def test_a_step_with_an_unknown_replay_is_refused(write):
    source = """
from statereel.demos.refund import graph
GUIDE = {"prompt": "Refund $3 for order 1", "try": [{"label": "Again", "at": 1, "continue": True, "replay": "tool"}]}
"""
    with pytest.raises(Refused, match='The `replay` of "Again" must be'):
        pressed(statereel.run(f"{write('misspelt.py', source)}:graph"), 0)
