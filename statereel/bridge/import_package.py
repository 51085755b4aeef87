"""A script that imports the package it lies in, in any interpreter, and puts nothing on the import path.

That interpreter may have no statereel, or another one.
"""

import importlib.util
import os
import sys

if "statereel" not in sys.modules:
    _package = os.path.dirname(os.path.dirname(__file__))
    _spec = importlib.util.spec_from_file_location("statereel", os.path.join(_package, "__init__.py"))
    assert _spec and _spec.loader
    sys.modules["statereel"] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["statereel"])
