"""The offline model's refunds, and how a guide's steps choose recorded answers."""

import pytest

import statereel
from statereel.errors import Refused
from statereel.offline import read_refund
from tests.demos.test_demos import pressed
from tests.execution.test_guided_steps import refunds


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


def test_a_step_that_names_no_replay_holds_tools_back_only_where_it_goes_back(write):
    source = """
from statereel.demos.refund import graph
GUIDE = {"prompt": "Refund $3 for order 1", "try": [{"label": "Again", "at": 1, "continue": True}]}
"""
    target = f"{write('again.py', source)}:graph"
    assert refunds(pressed(statereel.run(target), 0)) == ["recorded"]
    assert refunds(pressed(statereel.run(target, pause_before="tools"), 0)) == ["live"]


def test_going_back_in_this_demo_pays_nothing_and_other_demos_stay_live():
    assert refunds(statereel.run("refund").invoke(at=1)) == ["recorded"]
    assert statereel.run("calculator").invoke(at=1).snapshots[2].calls[0]["answered"] == "live"


def test_a_step_with_an_unknown_replay_is_refused(write):
    source = """
from statereel.demos.refund import graph
GUIDE = {"prompt": "Refund $3 for order 1", "try": [{"label": "Again", "at": 1, "continue": True, "replay": "tool"}]}
"""
    with pytest.raises(Refused, match='The `replay` of "Again" must be'):
        pressed(statereel.run(f"{write('misspelt.py', source)}:graph"), 0)
