"""A data folder of an older version becomes one of today's: whole, or not at all."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from pathlib import Path

import pytest

import statereel
from statereel.codec.serialization import deserialize
from statereel.errors import StoreError
from statereel.model.records import Snapshot, from_data
from statereel.model.run import outline_of
from statereel.model.values import Node
from statereel.storage import Store
from tests.support import report
from tests.support.paths import FORMATS

OLD = FORMATS / "store-1.sqlite"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits and permissions")

# Calls `at_statement` before each statement that the store runs.
WATCHED = """
import itertools, os, signal, sqlite3, sys
from statereel.storage import Store
connect, count = sqlite3.connect, itertools.count()
def watched(*args, **kwargs):
    db = connect(*args, **kwargs)
    db.execute("PRAGMA cache_size = 1")  # so that what is not committed reaches the disk, as in a large store
    db.set_trace_callback(lambda text: at_statement(next(count), text))
    return db
sqlite3.connect = watched
"""


@pytest.fixture
def path(home):
    home.mkdir()
    return Path(shutil.copy(OLD, home / "runs.sqlite"))


def query(path, text, *given):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(text, given).fetchall()


def assert_whole(original):
    """Against the rows of version 1, read here without the store."""
    with closing(sqlite3.connect(f"{original.as_uri()}?immutable=1", uri=True)) as db, Store() as store:
        runs = db.execute("SELECT id, tree FROM runs ORDER BY rowid DESC").fetchall()
        assert [(run.id, run.tree) for run in store.summaries()] == runs
        for id, tree in runs:
            run = store.load(id)
            bodies = db.execute(
                "SELECT body FROM timeline JOIN snapshots ON id = snapshot WHERE run = ? ORDER BY position", (id,)
            )
            snapshots = [from_data(Snapshot, json.loads(zlib.decompress(body))) for (body,) in bodies]
            assert run.snapshots == snapshots and run.outline == [outline_of(item) for item in snapshots]
            nodes = db.execute("SELECT ref, kind, text, type, blob, flaw FROM nodes WHERE tree = ? ORDER BY id", [tree])
            assert list(run.table.nodes.items()) == [(ref, Node(*node)) for ref, *node in nodes]
            [(records,)] = db.execute("SELECT count(*) FROM records WHERE run = ?", (id,))
            assert len(run.invocations) + len(run.unfinished_steps) == records


def test_everything_is_kept_and_branches_still_share_their_start(path):
    before = query(path, "SELECT count(*) FROM snapshots")
    assert_whole(OLD)
    assert query(path, "PRAGMA user_version") == [(3,)] and query(path, "SELECT count(*) FROM snapshots") == before
    assert query(path, "PRAGMA foreign_key_check") == [] and query(path, "PRAGMA freelist_count") == [(0,)]


def test_branches_outlive_their_migrated_parent(path):
    with Store() as store:
        twig = next(run for run in store.summaries() if run.parent)
        before = [snapshot.values for snapshot in store.load(twig.id).snapshots]
        for other in store.summaries(tree=twig.tree):
            if other.id != twig.id:
                store.delete(other.id)
        assert [snapshot.values for snapshot in store.load(twig.id).snapshots] == before


def test_thread_prompt_and_metadata_can_be_searched_without_opening_a_run(path):
    [(id, tree)] = query(path, "SELECT id, tree FROM runs WHERE graph = 'approval'")
    config = "#" + "c" * 16
    query(path, "UPDATE runs SET body = json_set(body, '$.thread', 't7') WHERE id = ?", id)
    query(path, "UPDATE records SET body = json_set(body, '$.call_config', ?) WHERE run = ?", config, id)
    text = '{"metadata":{"user":"ada"}}'
    query(path, "INSERT INTO nodes (tree, ref, kind, text, type) VALUES (?, ?, 'json', ?, '')", tree, config, text)
    new = statereel.run("qa", prompt="Why?", config={"metadata": {"user": "bob"}})
    assert query(path, "SELECT id FROM runs WHERE graph = 'approval' AND thread = 't7'") == [(id,)]
    texts = "SELECT text FROM searchable WHERE run = ? ORDER BY name"
    assert query(path, texts, id) == [('{"user":"ada"}',), ("I want my $50 back.",)]
    assert query(path, texts, new.id) == [('{"user":"bob"}',), ("Why?",)]
    assert query(path, "SELECT id FROM runs WHERE updated > created") == [(new.id,)]


@posix
@pytest.mark.parametrize(
    ("before", "version"),
    [
        ("ALTER TABLE snapshots", 1),
        ("INSERT INTO records", 1),
        ("DROP TABLE old_snapshots", 1),
        ("ADD COLUMN base", 1),
        ("COMMIT", 1),
        ("PRAGMA incremental_vacuum", 3),
        ("PRAGMA wal_checkpoint", 3),
    ],
)
def test_a_kill_loses_nothing(path, before, version):
    killing = f"def at_statement(n, text):\n  if {before!r} in text: os.kill(os.getpid(), signal.SIGKILL)\nStore()"
    assert subprocess.run([sys.executable, "-c", WATCHED + killing]).returncode == -signal.SIGKILL
    assert query(path, "PRAGMA user_version") == [(version,)]
    assert_whole(OLD)


def test_two_processes_that_both_found_the_old_version(path):
    waiting = "def at_statement(n, text):\n  if text == 'BEGIN IMMEDIATE': print(flush=True); input()\n"
    program = [sys.executable, "-c", WATCHED + waiting + "print(len(Store().summaries()))"]
    both = [subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)]
    for process in both:
        assert process.stdout.readline().strip() == b""
    for process in both:
        process.stdin.write(b"\n")
        process.stdin.flush()
    assert [process.communicate()[0].strip() for process in both] == [b"6", b"6"]
    assert_whole(OLD)


READ_ONLY = """
from tests.storage.test_migrations import *
assert_whole(OLD)
with Store() as store:
    id = store.summaries()[0].id
    store.keep_derived(id, "findings", "[]")
    run = store.load(id)
    with pytest.raises(StoreError, match="set STATEREEL_HOME"):
        store.rename(id, "mine")
assert run.snapshots[-1].values
"""


@posix
@pytest.mark.parametrize("trouble", ["folder", "file", "full disk"])
def test_a_folder_that_cannot_be_migrated_is_still_read(path, trouble):
    command = [sys.executable, "-B", "-c", READ_ONLY]
    if trouble == "full disk":
        command[-1] = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (40_000,) * 2)" + READ_ONLY
    else:
        path.chmod(0o444)
        path.parent.chmod(0o555 if trouble == "folder" else 0o755)
        if os.geteuid() == 0:  # root ignores permissions, until it gives up that capability
            command = ["setpriv", "--bounding-set=-dac_override", "--", *command]
    subprocess.run(command, check=True, cwd=OLD.parents[2])
    assert path.read_bytes() == OLD.read_bytes()


def test_a_damaged_run_does_not_hold_up_the_others(path):
    [(damaged,)] = query(path, "SELECT id FROM runs WHERE graph = 'approval'")
    query(path, "UPDATE snapshots SET body = x'00' WHERE tree = ?", damaged)
    with Store() as store:
        assert all(store.load(run.id).snapshots[-1].values for run in store.summaries() if run.id != damaged)
        for read in (lambda run: run.outline, lambda run: run.snapshots[0]):
            with pytest.raises(StoreError, match="is damaged"):
                read(store.load(damaged))
        store.delete(damaged)


def test_version_2_keeps_a_growing_text_and_a_large_model_in_parts_and_continues_from_them(home):
    home.mkdir()
    shutil.copy(OLD.with_name("store-2.sqlite"), home / "runs.sqlite")
    with Store() as store:
        [run] = [statereel.load(run.id) for run in store.summaries() if run.name == "report"]
    state = run.at(4).state
    assert run.table.nodes[state["text"]].base and run.table.module(state["report"]) == report.__name__
    for snapshot in run.snapshots[1:]:
        texts = [report.paragraph(number) for number in range(snapshot.index)]
        assert snapshot.values["text"] == "".join(texts)
        assert deserialize(run.table, snapshot.state["report"]).sections == [
            report.Section(text=text) for text in texts
        ]
    assert run.invoke(at=4, graph=report.graph).output == run.output
