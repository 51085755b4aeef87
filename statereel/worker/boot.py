"""The script that starts a worker, in any interpreter: `python boot.py BYTECODE_FOLDER [MODULE]...`.

It imports the statereel package, but none of the libraries installed beside it. It sets no environment variable and
adds nothing to the import path, so the programs that a graph starts run as they would without statereel.
"""

import gc
import importlib.util
import json
import os
import runpy
import sys
from importlib import machinery

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_INSTALLED = tuple(folder + os.sep for folder in (sys.prefix, sys.base_prefix, _PACKAGE))


class _Loader(machinery.SourceFileLoader):
    """Falls back to the bytecode that a library was installed with, which Python ignores under a `pycache_prefix`."""

    def get_data(self, path: str) -> bytes:
        try:
            return super().get_data(path)
        except OSError:
            if not self.path.startswith(_INSTALLED) or path != importlib.util.cache_from_source(self.path):
                raise
        return super().get_data(os.path.join(os.path.dirname(self.path), "__pycache__", os.path.basename(path)))


def _keep_bytecode_in(folder: str) -> None:
    """Makes Python write bytecode to this folder. It was started with -B, so it has written none so far."""
    sys.pycache_prefix = folder
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    hook = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_Loader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    sys.path_hooks.insert(0, hook)
    sys.path_importer_cache.clear()


def _hide_the_checkout() -> None:
    """Takes an editable install's folder off the path, where statereel's app.py would hide a project's own `app`."""
    checkout = os.path.dirname(_PACKAGE)
    if os.path.isfile(os.path.join(checkout, "pyproject.toml")):
        sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(checkout)]


if __name__ == "__main__":
    gc.disable()  # until the libraries are imported, which makes many objects and little garbage
    bytecode, *preload = sys.argv[1:]
    del sys.argv[1:]  # a graph's module may parse them
    if bytecode:
        _keep_bytecode_in(bytecode)
    _hide_the_checkout()
    runpy.run_path(os.path.join(_PACKAGE, "bridge", "import_package.py"))
    try:
        from statereel.worker.process import main
    except ImportError as error:  # pydantic is missing, although LangGraph depends on it
        from statereel.errors import broken_environment

        print(json.dumps({"refused": str(broken_environment(error)), "unfit": True}))
    else:
        main(preload)
