"""Compare, Design and Reducers: what the pages show, checked against LangGraph."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

import statereel
from components.reducer_presets import PRESETS
from statereel.demos import private
from statereel.model.changes import path_changes_in
from statereel.model.compare import Side, align, differences, first_divergence, settings_of
from statereel.model.records import from_data
from statereel.model.requests import ReducerResult, TryReducers
from statereel.project.targets import demo_target
from statereel.view.design_report import Design
from statereel.view.diagram import diagrams
from statereel.view.frames import client_views
from statereel.worker.pool import POOL
from tests.support.graphs import chain


def parting(left, right):
    rows = align(left, right)
    at = first_divergence(left, right, rows)
    return None if at is None else (rows[at].left.index, rows[at].right.index)


def test_fresh_ids_and_arrival_order_are_no_difference(cli):
    for name in ("greeter", "incident"):
        one, two = statereel.run(name), statereel.run(name)
        assert cli("diff", one.id, two.id) == [] and parting(one, two) is None
        assert parting(one, one.invoke(at=0)) is None


def test_a_branch_parts_at_its_edit(cli):
    run = statereel.run("calculator")
    result = run.snapshots[2].values["messages"][2]["id"]
    branch = run.edit(replace=(result, "21"), at=2).invoke()
    assert parting(run, branch) == (2, 3)
    [change] = cli("diff", run.id, branch.id)
    assert change["replaced"] == [result] and len(change["added"]) == len(change["removed"]) == 1
    assert "writes" not in change and "- tool" in cli.text("diff", run.id, branch.id)


def test_independent_runs_match_by_position_and_content():
    one, two = (statereel.run("greeter", context={"user_name": name}) for name in ("Ada", "Bo"))
    sides = Side(one, one.at()), Side(two, two.at())
    messages, name = differences(*sides)
    assert [match.same for match in messages.matches] == [True, True, False, True, False, False]
    assert name.field == "user_name" and parting(one, two) == (2, 2)
    assert [settings_of(side)["context"]["user_name"] for side in sides] == ["Ada", "Bo"]


def test_different_graphs_compare_by_field_name(cli):
    one, two, other = (statereel.run(name).id for name in ("counter", "counter-add", "qa"))
    assert [(c["field"], c["before"], c["after"]) for c in cli("diff", one, two)] == [("count", 1, 2)]
    sides = {c["field"]: c.keys() & {"before", "after"} for c in cli("diff", f"{one}@0", f"{other}@-3")}
    assert sides == {"count": {"before"}, "question": {"after"}}


def test_nested_values_differ_by_path():
    before, after = {"a": {"b": [1, 2, 3]}, "gone": 1}, {"a": {"b": [2, 3]}, "new": {"c": True}}
    assert path_changes_in(before, after) == [
        {"path": ".a.b[0]", "before": "1"},
        {"path": ".gone", "before": "1"},
        {"path": ".new", "after": '{"c":true}'},
    ]


def test_client_views_are_what_the_real_streams_send():
    given = {"messages": [{"type": "human", "content": "hi", "id": "h"}]}
    run = statereel.run("private", given)
    views = [client_views(run, snapshot) for snapshot in run.snapshots]

    def ours(kind):
        return [
            {name: run.view(ref) for _, name, ref in view[kind] if name != "messages"}
            for view in views
            if view[kind] is not None
        ]

    def real(**how):
        graph = private.builder.compile(checkpointer=InMemorySaver())
        return list(graph.stream(given, {"configurable": {"thread_id": "1"}}, **how))

    assert ours("values") == [
        {k: v for k, v in chunk.items() if k != "messages"} for chunk in real(stream_mode="values")
    ]
    assert ours("updates") == [update for chunk in real(stream_mode="updates") for update in chunk.values()]
    assert ours("output_keys") == real(stream_mode="values", output_keys=["final_answer"])
    assert ours("invoke")[-1] == private.graph.invoke(given)


def test_the_design_table_map_and_checklist():
    design = Design(statereel.run("research"), [])
    assert {row["field"]: row for row in design.field_rows()}["todos"] == {
        "field": "todos",
        "type": "list[str]",
        "default": "[]",
        "reducer": "none",
        "written by": "plan, work",
        "read by": "plan, work",
        "in": "private",
    }
    assert [cell["snapshot"] for cell in design.survey.write_map if cell["field"] == "done_count"] == [2, 3, 4]
    assert design.survey.sizes[-1]["stored"] == sum(row["state"] for row in design.survey.sizes)
    assert "done_count (operator.add)" in design.checklist()["What merges?"]
    assert Design(statereel.run("approval"), []).checklist()["What may run twice?"] == "review (restarts on resume)"
    assert (
        Design(statereel.run(chain(a=lambda s: {"value": len(s)}), {}), []).field_rows()[0]["read by"] == "unknown: a"
    )


def test_the_diagram_has_edges_that_only_running_shows():
    builder = chain(a=lambda s: {}).add_node("b", lambda s: {}).add_conditional_edges("a", lambda s: "b")
    [diagram] = diagrams(statereel.run(builder, {})).values()
    assert [(e["source"], e["target"]) for e in diagram["edges"]] == [("__start__", "a"), ("a", "b"), ("b", "__end__")]


def reduced(old, write, **more):
    return [from_data(ReducerResult, item) for item in POOL.call(TryReducers(old, write, **more))]


EXPECTED = [
    ["Hi", "Hello", "With an id", "With none"],
    ["Be brief", "Hello"],
    ["Hi", "Last"],
    ["Hello"],
    "ValueError",
    ["Back", "Hello"],
    ["Hi", "Hello"],
    ["Kept"],
    ["Hi", "Hello", "Text", "A tuple", "A dict"],
    ["Hi", "Hello", "ai", "text"],
    ["Hi", "Hello", "Two", "Was the number 7"],
    ["Hi", "Edited"],
    ["Only this"],
    "NotImplementedError",
]


@pytest.mark.parametrize(("preset", "expected"), [*zip(PRESETS.values(), EXPECTED, strict=True)], ids=PRESETS)
def test_each_preset_shows_its_rule(preset, expected):
    result = reduced(preset.old, preset.write, openai_format=preset.openai_format)[0]
    assert (result.error.partition(":")[0] if result.error else [m["content"] for m in result.value]) == expected


def test_a_graphs_own_reducer_and_values_that_are_code():
    results = reduced('[{"subject": "a"}]', '[{"subject": "a", "n": 2}]', target=demo_target("incident"))
    assert (results[3].reducer, results[3].value) == ("merge_analyses (rca_analyses_list)", [{"subject": "a", "n": 2}])
    with pytest.raises(statereel.Refused, match="not a value"):
        reduced("[]", "[open('x', 'w')]")
