"""A real Orthanc with the small phantom in it, and a relay in front of it that makes trouble."""

import http.client
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import keyring.backend
import pytest

from napari_pbnn.data.phantom import phantom
from napari_pbnn.pacs import server, trial
from napari_pbnn.pacs.archive import Archive
from napari_pbnn.pacs.server import Server

USER, PASSWORD = "ada", "s3cret word"


@pytest.fixture(scope="session")
def orthanc():
    """The address of an archive that wants a password."""
    if missing := trial.missing_packages():
        pytest.skip(f"not installed: {', '.join(missing)}")
    with trial.orthanc(AuthenticationEnabled=True, RegisteredUsers={USER: PASSWORD}) as url:
        with Archive(Server(url, USER, PASSWORD)) as archive:
            list(trial.fill(archive, phantom(small=True)))
        yield url


class MemoryKeyring(keyring.backend.KeyringBackend):
    priority = 1

    def __init__(self):
        self.kept = {}

    def get_password(self, service, username):
        return self.kept.get((service, username))

    def set_password(self, service, username, password):
        self.kept[service, username] = password


@pytest.fixture(autouse=True)
def own_keyring(monkeypatch, new_user):
    """No test may see the archive, the keyring or the secrets of whoever runs it."""
    for name in (server.URL, server.USER, server.PASSWORD, server.TOKEN):
        monkeypatch.delenv(name, raising=False)
    ring = MemoryKeyring()
    monkeypatch.setattr("keyring.get_keyring", lambda: ring)
    monkeypatch.setattr(server, "_typed", {})
    return ring


@pytest.fixture
def archive(orthanc):
    with Archive(Server(orthanc, USER, PASSWORD)) as connected:
        yield connected


@contextmanager
def serving(answer, tls=None):
    """Serve on loopback. `answer(request)` gives a reply with `status`, `headers` and `body`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked.append(self)
            if reply := answer(self):
                self.send_response(reply.status)
                for name, value in reply.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    asked = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.handle_error = lambda *_: None  # A client that gives up is what the tests are about.
        if tls:
            httpd.socket = tls.wrap_socket(httpd.socket, server_side=True)
        thread = threading.Thread(target=httpd.serve_forever, args=(0.01,))
        thread.start()
        url = f"http{'s' * bool(tls)}://127.0.0.1:{httpd.server_port}/dicom-web"
        try:
            yield SimpleNamespace(url=url, asked=asked)
        finally:
            httpd.shutdown()
            thread.join()


def reply(status=200, body=b"", **headers):
    return SimpleNamespace(status=status, body=body, headers=headers)


def passed_on(request, url):
    """What the archive at `url` answers. It has no length, so a cut in it looks like its end."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    try:
        connection.request(request.command, request.path, request.body, dict(request.headers))
        answer = connection.getresponse()
        kind = answer.getheader("Content-Type", "text/plain")
        return reply(answer.status, answer.read(), **{"Content-Type": kind})
    finally:
        connection.close()
