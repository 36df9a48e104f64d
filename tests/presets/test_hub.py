"""Downloading through Hugging Face's real client, from a stand-in for the hub on this machine."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from attnindex.presets.hub import download
from attnindex.presets.mobile import weights

safetensors = pytest.importorskip("safetensors.numpy", reason="needs the mobile extra")

pytestmark = pytest.mark.slow

MOBILE = "import attnindex, tempfile; attnindex.Index.open(tempfile.mkdtemp(dir='.') + '/i', preset='mobile')"
NEURAL = "from attnindex.presets.neural import checkpoint as c; print(c.fingerprint(c._cached({!r}, {!r})))"
NO_LINKS = "import os\ndef refuse(*_, **__): raise OSError('no privilege')\nos.symlink = refuse\n"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        content = self.server.files[self.path.rpartition("/")[2]]
        self.send_response(200)
        self.send_header("X-Repo-Commit", weights.COMMIT)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return content

    def do_GET(self):
        if self.path.rpartition("/")[2] not in self.server.files:
            return self.send_error(404)
        self.server.downloads += self.path.endswith(weights.FILE)
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.downloads = {}, 0
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["", NO_LINKS], ids=["links", "no links"])
def run(request, hub, tmp_path):
    """Run code in a process whose cache is in `tmp_path`, and which may neither fail nor warn."""

    def run(code):
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        variables |= {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        command = [sys.executable, "-c", request.param + code]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


def spoil(cache, name, change):
    (file,) = cache.glob(f"hub/*/snapshots/*/{name}")
    file.write_bytes(change(file.read_bytes()))


def flip(content):
    return content[:-1] + bytes([content[-1] ^ 1])


def test_a_damaged_copy_of_the_mobile_network_is_fetched_again(hub, run, tmp_path):
    real = download(weights.REPOSITORY, weights.FILE, weights.COMMIT, "the tests need the network")
    hub.files = {weights.FILE: real.read_bytes()}
    run(MOBILE)
    spoil(tmp_path, weights.FILE, flip)
    run(f"{MOBILE}; {MOBILE}")
    assert hub.downloads == 2


def test_a_damaged_copy_of_a_neural_checkpoint_is_fetched_again(hub, run, tmp_path):
    hub.files = {"config.json": b"{}", weights.FILE: safetensors.save({"layer": np.ones(9, np.float32)})}
    by_name = NEURAL.format("owner/tiny", None)
    fingerprint = run(by_name)
    recorded = NEURAL.format(f"owner/tiny@{weights.COMMIT}", fingerprint)
    for file, change, code in [
        (weights.FILE, lambda content: content[:-4], by_name),
        (weights.FILE, flip, recorded),
        ("config.json", lambda content: content[:1], by_name),
    ]:
        spoil(tmp_path, file, change)
        assert run(f"{code}; {code}").split() == [fingerprint] * 2
    assert hub.downloads == 4
