"""nginx on loopback, with the manual's configuration and a certificate of its own."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.kills import until
from tests.support.requirements import missing

MANUAL = Path(__file__).parents[2] / "docs" / "serving.md"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def tls_proxy(folder, port, app_port):
    nginx = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if not nginx or not shutil.which("openssl"):
        missing("nginx and openssl")
    folder.mkdir()
    certificate = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout reel.key -out reel.crt"
    subprocess.run(certificate.split(), cwd=folder, check=True, capture_output=True)
    server = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]
    ours = {"listen 443": f"listen 127.0.0.1:{port}", ":8501": f":{app_port}", "/etc/ssl": str(folder)}
    for written, used in ours.items():
        assert written in server
        server = server.replace(written, used)
    scratch = "".join(f"{kind}_temp_path {kind};\n" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}}\nhttp {{\naccess_log off;\n{scratch}{server}}}\n"
    )
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            until(lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None
            yield
        finally:
            process.kill()
