"""Comparison lines two runs up by what they did."""

import operator
import random
import threading
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send, interrupt

import statereel
from statereel.model.compare import align, first_divergence
from tests.support.graphs import chain


def checked(left, right):
    """The rows, once each run is seen to be whole and in order. Only parallel workers may trade places."""
    rows = align(left, right)
    for i, run in enumerate((left, right)):
        shown = [(row.left, row.right)[i] for row in rows]
        moved = [snapshot for snapshot, row in zip(shown, rows, strict=True) if row.moved[i]]
        assert sorted(snapshot.index for snapshot in moved) == list(range(len(run.snapshots)))
        seen = [snapshot for snapshot in shown if snapshot]
        for n, later in enumerate(seen):
            for earlier in (snapshot for snapshot in seen[:n] if snapshot.index > later.index):
                assert run is right and any(a != b for a, b in zip(earlier.sends, later.sends, strict=False))
    assert all(row.left.path == row.right.path for row in rows if row.left and row.right)
    return rows


def told(left, right):
    """What each side did at each position; "" where it stayed, and None where it has nothing."""
    return [
        tuple(
            snapshot and (snapshot.story if moved else "")
            for snapshot, moved in zip((row.left, row.right), row.moved, strict=True)
        )
        for row in checked(left, right)
    ]


def test_an_edit_comes_first_and_then_the_workers_side_by_side():
    run = statereel.run("incident")
    branch = run.edit({"subjects": ["dns", "disk"]}, at=1).invoke()
    rows = checked(run, branch)
    parting = rows[first_divergence(run, branch, rows)]
    assert (parting.left.index, parting.right.source, len(rows)) == (1, "edit", 14)
    workers = [[side and side.values["subject"] for side in (row.left, row.right)] for row in rows if row.left.path]
    assert sorted(workers) == [["cache", "disk"]] * 3 + [["database", "dns"]] * 3 + [["network", None]] * 3
    checked(branch, run)


class Count(TypedDict):
    n: int


def loop(body=lambda state: {"n": state["n"] - 1}):
    builder = StateGraph(Count).add_node("work", body).add_node("finish", lambda state: {})
    builder.add_conditional_edges("work", lambda state: "work" if state["n"] > 0 else "finish")
    return builder.add_edge(START, "work")


def both(*names):
    return [(name, name) for name in names]


def test_a_longer_loop_meets_the_shorter_again_and_so_do_their_next_turns():
    short, long = (statereel.run(loop(), {"n": n}).invoke({"n": 4 - n}) for n in (1, 3))
    assert told(short, long) == [
        *both("input", "work"),
        *[("", "work")] * 2,
        *both("finish", "input", "work"),
        *[("work", "")] * 2,
        *both("finish"),
    ]


def test_other_routes_stand_side_by_side_and_are_where_runs_part():
    def run(route):
        builder = StateGraph(Count)
        for name in ("a", "b", "end"):
            builder.add_node(name, lambda state: {})
        builder.add_conditional_edges(START, lambda state: route).add_edge("a", "end").add_edge("b", "end")
        return statereel.run(builder, {"n": 0})

    one, other = run("a"), run("b")
    assert told(one, other) == [("input", "input"), ("a", "b"), ("end", "end")]
    assert first_divergence(one, other, align(one, other)) == 1


def test_edits_meet_edits_and_shift_nothing():
    run = statereel.run(loop(), {"n": 2})
    once = run.edit({"n": 1}, at=1).invoke()
    twice = run.edit({"n": 7}, at=1).edit({"n": 1}).invoke()
    rows = checked(once, twice)
    assert [row.moved for row in rows] == [[True, True]] * 2 + [[False, True]] + [[True, True]] * 3
    assert [side.values for side in (rows[3].left, rows[3].right)] == [{"n": 1}] * 2
    assert [row.moved for row in checked(run, twice)].count([False, True]) == 2


def test_nested_subgraphs_in_a_loop_with_an_edit_inside():
    inner = chain(Count, down=lambda state: {"n": state["n"] - 1}).compile()
    run = statereel.run(loop(chain(Count, inner=inner).compile()), {"n": 2})
    at = next(snapshot.index for snapshot in run.snapshots if len(snapshot.path) == 2)
    branch = run.edit({"n": 1}, at=at).invoke()
    rows = told(run, branch)
    assert rows[3] == ("", branch.snapshots[at + 1].story)
    assert rows[4:7] == both("work › inner › down", "work › inner", "work")
    assert [right for _, right in rows[7:]] == [None] * 4 + ["", "finish"]


def test_a_run_that_waits_in_a_subgraph_does_not_go_back():
    inner = chain(Count, before=lambda state: {"n": 1}, ask=lambda state: {"n": interrupt("n?")})
    graph = chain(Count, sub=inner.compile(), after=lambda state: {})
    waiting, answered = statereel.run(graph, {"n": 0}), statereel.run(graph, {"n": 0}).invoke(resume=5)
    start = both("input", "sub › input", "sub › before")
    assert told(waiting, answered) == [*start, ("", "sub › ask"), (None, "sub"), (None, "after")]
    other = answered.invoke(at=2, resume=6)
    assert told(answered, other) == [*start, *both("sub › ask", "sub", "after")]
    checked(waiting.invoke({"n": 2}), answered)


class Jobs(TypedDict):
    jobs: list[int]
    done: Annotated[list, operator.add]


class Done(TypedDict):
    done: Annotated[list, operator.add]


class Job(Done):
    n: int


def fan_out(work):
    worker = StateGraph(Job, output_schema=Done).add_node("work", work).add_edge(START, "work")
    worker.add_conditional_edges("work", lambda state: "work" if state["n"] > 0 else END)
    builder = StateGraph(Jobs).add_node("plan", lambda state: {}).add_node("job", worker.compile())
    builder.add_conditional_edges("plan", lambda state: [Send("job", {"n": n}) for n in state["jobs"]])
    return builder.add_edge(START, "plan")


def test_workers_pair_by_their_send_whichever_ends_first():
    def run(first):
        passed = threading.Event()

        def work(state):
            # The first one's second round begins only once its first is recorded.
            if state["n"] == first - 1:
                passed.set()
            elif state["n"] != first:
                assert passed.wait(30)
            return {"n": state["n"] - 1 if state["n"] % 10 else 0}

        return statereel.run(fan_out(work), {"jobs": [11, 21]})

    one, other = run(11), run(21)
    rows = checked(one, other)
    assert all(all(row.moved) and row.left.sends == row.right.sends for row in rows)
    assert first_divergence(one, other, rows) is None


@pytest.mark.parametrize("seed", range(6))
def test_any_workers_edits_and_turns_keep_their_order(seed):
    chance = random.Random(seed)

    def jobs():
        return {"jobs": [chance.randint(1, 3) for _ in range(chance.randint(1, 4))]}

    runs = [statereel.run(fan_out(lambda state: {"n": state["n"] - 1, "done": [1]}), jobs())]
    for _ in range(3):
        run = chance.choice(runs)
        at = chance.choice([snapshot for snapshot in run.snapshots if snapshot.next])
        branch = run.edit({"n": 2} if at.path else jobs(), at=at.index).invoke()
        runs.append(branch.invoke(jobs()) if chance.random() < 0.5 else branch)
    for left in runs:
        for right in runs:
            rows = checked(left, right)
            assert (first_divergence(left, right, rows) is None) == (left is right) or left.parent == right.parent
