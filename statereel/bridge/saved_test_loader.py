"""The script that a saved test runs to import statereel from a tool install, and none of the libraries beside it.

Saved tests run it with `runpy.run_path`, and pass the output of `statereel test-loader` as its globals. Those
tests are in users' projects, so this must keep working.
"""

import os
import runpy
import sys
from importlib import import_module

if sys.version_info < (3, 11):  # noqa: UP036
    raise ImportError("A statereel test needs Python 3.11 or newer. Run pytest on one.")

if not getattr(sys.modules.get("statereel"), "__file__", None):
    sys.modules.pop("statereel", None)  # only a folder of that name, such as tests/statereel
runpy.run_path(os.path.join(os.path.dirname(__file__), "import_package.py"))
import_module("statereel.bridge.tool_install").connect(globals()["python"])
