"""Save as test, from the Share menu."""

import zipfile

import statereel
from tests.support.graphs import chain
from tests.support.refunds import run_here


def dialog_for(screen, run):
    screen.open(run).click("Share ▾")
    screen.click("Save as test…")
    return screen.page.get_by_role("dialog")


def test_the_share_menu_downloads_a_test_that_passes_with_its_reel(screen, tmp_path):
    dialog = dialog_for(screen, statereel.run("calculator", prompt="What is 2 plus 3? Use sk-Abc123def456ghi789jkl"))
    screen.shows("like a key or a password", dialog)
    dialog.get_by_text("Refuse if it holds").click()
    screen.shows("mask=False,", dialog)
    screen.type("Name", "../test sum")
    screen.shows("is not a valid name for a test", dialog)
    screen.type("Name", "test_sum")
    screen.shows("def test_sum():", dialog)
    with screen.page.expect_download() as download:
        screen.click("Download", dialog)
    assert download.value.suggested_filename == "test_sum.zip"
    with zipfile.ZipFile(download.value.path()) as archive:
        assert archive.namelist() == ["test_sum.py", "test_sum.reel"]
        archive.extractall(tmp_path)
    run_here(tmp_path / "test_sum.py")


def test_a_run_with_no_graph_is_told_where_to_attach_one(screen):
    run = statereel.run(chain(idle=lambda state: {}), prompt="Hello")
    screen.shows("Attach one in the sidebar", dialog_for(screen, run))
