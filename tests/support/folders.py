"""Whether anything in a folder has changed."""

import hashlib


def fingerprint(folder):
    """Every name in it, each file's with the hash of its bytes."""
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
        for path in folder.rglob("*")
    }
