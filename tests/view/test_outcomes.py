"""How a branch ends, beside the run that it left."""

import statereel
from statereel.view.branches import outcomes


def ending(original, branch):
    found = outcomes(statereel.load(original.id), statereel.load(branch.id))
    return found["turn"], [(row["old"], row["new"]) for row in found["rows"]]


def test_the_same_turn_of_both_runs_is_compared():
    run = statereel.run("calculator", prompt="1 plus 1").invoke(prompt="2 plus 2")
    result = run.snapshots[2].values["messages"][2]
    branch = run.edit({"messages": [result | {"content": "7"}]}, at=2).invoke()
    assert ending(run, branch) == (1, [("1 plus 1 is 2.", "1 plus 1 is 7.")])
    branch = branch.invoke(prompt="3 plus 3")
    assert ending(run, branch) == (None, [("2 plus 2 is 4.", "3 plus 3 is 6.")])
    assert ending(run, branch.invoke(prompt="4 plus 4")) == (2, [("2 plus 2 is 4.", "3 plus 3 is 6.")])


def test_the_status_is_that_of_the_compared_turn():
    run = statereel.run("calculator", prompt="1 plus 1").invoke(prompt="2 plus 2", pause_before="tools")
    assert run.status == "paused"
    assert ending(run, run.invoke(at=2)) == (1, [])
