"""A script that imports this copy of statereel into any interpreter, without changing the import path.

That interpreter may have no statereel installed, or a different version.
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
