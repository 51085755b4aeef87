"""Source is read rightly though another parse gets in between, as one in another thread can."""

import ast
import gc

import pytest

from statereel.codec.typed_values import evaluate
from statereel.demos import approval
from statereel.loading.source_analysis import syntax_tree_of
from statereel.project.targets import demo_source, parse_expression
from statereel.view.comparison import _code


class Node:
    def __init__(self, state):
        self.state = state


@pytest.mark.parametrize(
    "read",
    [
        lambda: ast.dump(syntax_tree_of(approval.review)),
        lambda: ast.dump(syntax_tree_of(Node)),
        lambda: evaluate("{'a': [1, (2, 3)], 'b': {4}}", "The value"),
        lambda: parse_expression("Agent('a', b=[1, 2]).build"),
        lambda: _code(demo_source("approval")),
    ],
    ids=["function", "class", "value", "target", "file"],
)
def test_a_parse_outlasts_another_in_its_midst(read):
    def intrude(phase, info, depth=20):  # from further down the stack, or the two counts could happen to agree
        return intrude(phase, info, depth - 1) if depth else ast.parse("x")

    expected, threshold = read(), gc.get_threshold()
    gc.callbacks.append(intrude)
    gc.set_threshold(1, 10**9, 10**9)
    try:
        found = read()
    finally:
        gc.set_threshold(*threshold)
        gc.callbacks.remove(intrude)
    assert found == expected and gc.isenabled()
