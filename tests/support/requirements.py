import os
import socket

import pytest


def missing(what):
    """A skip on a person's machine, and a failure in CI, which installs everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
