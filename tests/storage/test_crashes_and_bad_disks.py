"""Killed processes, bad disks and many writers: the store opens, and nothing that was shown is lost."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

import statereel
from statereel.model.records import Failure
from statereel.model.reel_format import VERSION
from statereel.model.requests import Start
from statereel.project.targets import parse_target
from statereel.storage import Store
from statereel.storage.migrations import MIGRATIONS
from statereel.worker.pool import POOL
from tests.support.graphs import ONE_NODE, last, said
from tests.support.kills import KINDS, kill_and_check, until
from tests.support.paths import FORMATS, ROOT

pytestmark = pytest.mark.slow

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and permissions")


@pytest.mark.parametrize("round", range(int(os.environ.get("STATEREEL_KILLS", "6"))))
def test_a_kill_at_a_random_moment(round, tmp_path):
    kill_and_check(KINDS[round % len(KINDS)], random.Random(round), tmp_path)


def test_a_node_that_hangs_is_stopped_with_its_children(cli, write, tmp_path):
    body = (
        f"import subprocess; open({str(tmp_path / 'pid')!r}, 'w').write(str(subprocess.Popen(['sleep', "
        "'600']).pid)); time.sleep(600)"
    )
    run = cli(
        "run", f"{write('hangs.py', ONE_NODE.format(body=body))}:graph", "--input", "{}", "--timeout", 1, status=1
    )
    assert (run["status"], run["error"]["type"], len(run["snapshots"])) == ("stopped", "Timeout", 2)
    child = int((tmp_path / "pid").read_text())
    until(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(
    ("body", "status", "told"), [("os._exit(7)", "stopped", "status 7"), ("exit(7)", "failed", "7")]
)
def test_a_node_that_exits_the_process(cli, write, body, status, told):
    path = write("exits.py", ONE_NODE.format(body=body))
    run = cli("run", f"{path}:graph", "--input", "{}", status=1)
    assert (run["status"], len(run["snapshots"])) == (status, 2) and told in run["error"]["message"]
    path.write_text(ONE_NODE.format(body="return {'text': 'fixed'}"))
    assert cli("continue", run["id"])["output"] == {"n": 1, "text": "fixed"}


def test_a_running_run_is_not_deleted_and_an_edit_of_it_branches(cli, write):
    job = POOL.submit(
        Start(parse_target(f"{write('slow.py', ONE_NODE.format(body='time.sleep(600)'))}:graph"), input={})
    )
    until(lambda: job.snapshots == 2)
    assert "still running" in cli.refusal("delete", job.run)
    assert cli("edit", job.run, "--update", '{"n": 2}')["parent"] == {"run": job.run, "at": 1}
    job.stop(Failure("Stopped", "enough"))
    assert statereel.load(job.wait()).error.message == "enough"


def test_eight_writers_at_once_into_a_new_store(cli):
    command = [sys.executable, "-c", "import statereel; print(statereel.run('long-run', {'steps': 100}).id)"]
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda _: subprocess.check_output(command, text=True).strip(), range(8)))
    assert [len(last(statereel.load(id))["messages"]) for id in ids] == [100] * 8 and len(cli("runs")) == 8


def after(setup, *arguments):
    """The command line, in a process that has first run `setup`."""
    program = f"import os, resource, signal; from statereel.cli import main; {setup}; main()"
    return subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments), "--json"], capture_output=True, text=True
    )


@posix
def test_a_full_disk(cli):
    earlier = cli("run", "qa")
    done = after("resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000,) * 2)", "run", "long-run")
    assert done.returncode == 1 and "disk is full" in json.loads(done.stdout)["error"]["message"]
    cut = cli("runs")[0]
    assert cut["status"] == "stopped" and cli("show", earlier["id"]) == earlier
    assert len(cli("continue", cut["id"])["output"]["messages"]) == 500


ON_A_SMALL_DISK = """
import contextlib, os, pathlib, shutil, subprocess, sys
import statereel
from statereel.errors import StoreError
from statereel.storage import Store
from tests.support.graphs import chain

disk, filler, how = pathlib.Path(os.environ["STATEREEL_HOME"]), *sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", disk], check=True)
small = chain(write=lambda state: {"value": "kept"}).compile()
large = chain(write=lambda state: {"value": os.urandom(400_000).hex()}).compile()
first, kept = statereel.run(large, {}).id, statereel.run(small, {}).id
with contextlib.suppress(StoreError, OSError), open(disk / "other", "wb", buffering=0) as other:
    while filler == "statereel" and statereel.run(large, {}).status == "done":
        pass
    while other.write(bytes(4096)):
        pass
assert shutil.disk_usage(disk).free == 0 or filler == "statereel"
before = shutil.disk_usage(disk).free
with Store() as store:
    store.delete(first) if how == "one" else store.delete_older_than(0)
assert shutil.disk_usage(disk).free > before + 300_000
assert how != "one" or statereel.load(kept).snapshots[-1].values["value"] == "kept"
assert statereel.run(small, {}).status == "done"
"""


@pytest.mark.parametrize(
    ("filler", "how"), [("another program", "one"), ("another program", "all"), ("statereel", "one")]
)
def test_deleting_frees_space_on_a_full_disk(home, filler, how):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    home.mkdir(exist_ok=True)
    command = ["unshare", "-rm", sys.executable, "-c", ON_A_SMALL_DISK, filler, how]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr


@posix
def test_a_read_only_data_folder_can_be_read_and_says_why_it_cannot_be_written(cli, home):
    run = cli("run", "qa")
    for path in (*home.iterdir(), home):
        path.chmod(0o555)
    # Root ignores permissions, until it gives up that capability.
    as_user = ["setpriv", "--bounding-set=-dac_override", "--"] if os.geteuid() == 0 else []
    shown, refused = (
        subprocess.run([*as_user, sys.executable, "-m", "statereel", *arguments, "--json"], capture_output=True)
        for arguments in (["show", run["id"]], ["run", "qa"])
    )
    assert json.loads(shown.stdout) == run
    assert refused.returncode == 2 and b"Make the folder writable" in refused.stdout


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda path: path.write_bytes(b"not a database" * 100), "is damaged"),
        (lambda path: os.truncate(path, 9000), "is damaged"),
        (lambda path: change(path, "UPDATE snapshots SET body = x'00'"), "is damaged"),
        (lambda path: change(path, "UPDATE records SET body = '{'"), "is damaged"),
        (lambda path: change(path, "PRAGMA user_version = 99"), "newer statereel"),
    ],
)
def test_a_damaged_store_is_named_and_left_as_it_is(cli, home, spoil, told):
    run = statereel.run("qa")
    spoil(home / "runs.sqlite")
    before = (home / "runs.sqlite").read_bytes()
    message = cli("show", run.id, status=2)["error"]["message"]
    assert told in message and "runs.sqlite" in message and (home / "runs.sqlite").read_bytes() == before


def change(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def test_deleting_gives_the_space_back_and_never_harms_a_branch(home):
    def size():
        return sum(path.stat().st_size for path in home.iterdir())

    run = statereel.run("long-run")
    branch = run.edit(append="mine", at=20).invoke(max_steps=1)
    twig = branch.invoke(at=21, max_steps=2)
    full = size()
    with Store() as store:
        store.delete(run.id)
        assert (statereel.load(branch.id).parent, statereel.load(twig.id).parent.run) == (None, branch.id)
        store.delete(branch.id)
    assert size() < full / 5
    again = statereel.load(twig.id)
    assert [s.values for s in again.snapshots] == [s.values for s in twig.snapshots]
    assert again.invoke(at=5, max_steps=1).status == "stopped"


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_a_store_of_each_format_opens_whole_and_continues(cli, home, version):
    home.mkdir()
    shutil.copy(FORMATS / f"store-{version}.sqlite", home / "runs.sqlite")
    expected = json.loads((FORMATS / f"store-{version}.json").read_bytes())
    for run in expected:
        assert is_within(run, cli("show", run["id"]))
    paused = next(run for run in expected if run["status"] == "paused")
    assert "TICKET-1 sent" in said(cli("continue", paused["id"], "--resume", "true")["output"])[-1]


def is_within(old, new):
    """Later releases may add keys."""
    if isinstance(old, dict):
        return all(key in new and is_within(part, new[key]) for key, part in old.items())
    return len(old) == len(new) and all(map(is_within, old, new)) if isinstance(old, list) else old == new


def test_a_reel_of_each_format_opens_whole_and_continues(cli):
    for version in range(1, VERSION + 1):
        branch, main = cli("open", FORMATS / f"reel-{version}.reel")
        assert [said(cli.values(run))[-1][:16] for run in (branch, main)] == ["TICKET-1 was not", "TICKET-1 sent: D"]
        assert cli("continue", main["id"], "--at", 2, "--resume", "true", "--graph", "approval")["status"] == "done"
