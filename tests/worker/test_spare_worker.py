"""The app's pool has a worker ready for the next graph, and readies it without running the user's code."""

import psutil
import pytest

import statereel
from statereel.model.requests import Cursor, Describe, Edit, PreviewEdit
from statereel.project.targets import parse_target
from statereel.storage import Store
from statereel.worker.pool import Pool
from tests.support.graphs import ONE_NODE

NOTES_ITS_PROCESS = "import os\nopen(__file__ + '.pids', 'a').write(f'{os.getpid()} ')\n"


@pytest.fixture
def pool():
    pool = Pool()
    yield pool
    pool.close()


def children():
    return {child.pid for child in psutil.Process().children()}


def importers(path):
    return [int(pid) for pid in path.with_suffix(".py.pids").read_text().split()]


def test_a_second_graph_gets_a_worker_that_is_already_there(pool, write):
    one, two = (write(name, NOTES_ITS_PROCESS + ONE_NODE.format(body="return {}")) for name in ("one.py", "two.py"))
    pool.warm(None)
    pool.call(Describe(parse_target(f"{one}:graph")))
    started = children()
    pool.call(Describe(parse_target(f"{two}:graph")))
    assert importers(two)[0] in started - {*importers(one)}


def test_opening_a_run_starts_the_worker_for_its_preview_and_imports_no_graph(pool, write):
    path = write("viewed.py", NOTES_ITS_PROCESS + ONE_NODE.format(body="return {'n': 2}"))
    run, before = statereel.run(f"{path}:graph", {}), children()
    pool.warm(None, at_once=False)
    assert children() <= before
    with Store() as store:
        pool.prepare(store.load(run.id))
    (spare,) = children() - before
    pool.call(Describe(parse_target("counter")))  # its answer comes after the preparation
    assert spare not in importers(path)
    assert pool.call(PreviewEdit(Cursor(run.id), Edit("update", value={"n": 3})))["snapshot"]["state"] == {"n": "=3"}
    assert importers(path)[-1] == spare
