"""The list in compat/patches/install.py names each change that statereel makes to another library, and no other."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import statereel
from statereel.compat.patches import install
from tests.support.paths import ROOT

PACKAGE = Path(statereel.__file__).parent
GROUPS = [name for name in vars(install) if name.isupper()]
PATCHES = [patch for group in GROUPS for patch in getattr(install, group)]


@pytest.fixture(scope="module")
def differences(tmp_path_factory):
    done = subprocess.run(
        [sys.executable, "-m", "tests.support.patch_probe"],
        cwd=ROOT,
        env=os.environ | {"STATEREEL_HOME": str(tmp_path_factory.mktemp("home"))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("group", GROUPS)
def test_exactly_the_listed_attributes_are_replaced_at_the_listed_time(differences, group):
    assert differences[group] == {"not listed": [], "not replaced": []}


def test_each_module_that_hooks_into_python_in_another_way_is_listed():
    hooks = re.compile(r"addaudithook|(meta_path|path_hooks)\.insert|addFilter|register_at_fork|copyreg\.|__class__ = ")
    files = [path for path in PACKAGE.rglob("*.py") if hooks.search(path.read_text(encoding="utf-8"))]
    modules = [".".join(path.relative_to(PACKAGE).with_suffix("").parts) for path in files]
    listed = tuple(patch.module for patch in PATCHES if patch.also)
    assert modules and [module for module in modules if not module.startswith(listed)] == []


def test_each_listed_module_exists():
    assert [patch.module for patch in PATCHES if not importlib.util.find_spec(f"statereel.{patch.module}")] == []
