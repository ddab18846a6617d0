"""A loopback server that stands in for the sample case's host."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from napari_pbnn.io import sample_case


@pytest.fixture
def serve_sample(monkeypatch, tmp_path):
    """Call with the content of each role's file. The server has `files` and `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            content = server.files.get(self.path.removesuffix(".nii.gz").rsplit("_", 1)[1])
            if content is None:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    def serve(files, *, own_checksums=True):
        server.files = dict(files)
        if own_checksums:
            digests = {role: hashlib.sha256(data).hexdigest() for role, data in files.items()}
            monkeypatch.setattr(sample_case, "SHA256", digests)
        return server

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        monkeypatch.setattr(sample_case, "URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("NAPARI_PBNN_CACHE", str(tmp_path / "cache"))
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield serve
        server.shutdown()
        thread.join()
