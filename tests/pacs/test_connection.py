"""Addresses, secrets and searches, against small servers that misbehave."""

import datetime
import io
import json
import logging
import shutil
import socket
import ssl
import subprocess
import threading
import traceback
from urllib.parse import parse_qs, urlsplit

import pytest
from archives import PASSWORD, USER, reply, serving

from napari_pbnn.errors import PbnnError
from napari_pbnn.pacs import server
from napari_pbnn.pacs.archive import Archive
from napari_pbnn.pacs.server import Server, named_server
from napari_pbnn.pacs.studies import Query
from napari_pbnn.user_folders import config_folder


def find(url, user="", secret=""):
    with Archive(Server(url, user, secret)) as archive:
        return archive.find(Query(accession="A4711"))


def listing(numbers, **headers):
    records = [
        {
            "0020000D": {"vr": "UI", "Value": [f"1.{n}"]},
            "00080050": {"vr": "SH", "Value": ["A4711"]},
        }
        for n in numbers
    ]
    return reply(200, json.dumps(records).encode(), **headers) if records else reply(204)


def offset(request):
    return int(parse_qs(urlsplit(request.path).query)["offset"][0])


def test_short_pages_are_all_read_and_an_empty_reply_is_no_error():
    with serving(lambda request: listing(range(7)[offset(request) :][:3])) as paged:
        assert sorted(study.uid for study in find(paged.url)) == [f"1.{n}" for n in range(7)]
    with serving(lambda _: listing([])) as empty:
        assert find(empty.url) == []
    with serving(lambda _: listing(range(3))) as unpaged:
        assert len(find(unpaged.url)) == 3


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (lambda _: listing(range(3), Warning="299 more results"), "more matches than the 3"),
        (lambda r: listing(range(offset(r), offset(r) + 200)), "more matches than the 1,000"),
        (lambda _: reply(401, PASSWORD.encode()), "refused the user or password"),
        (lambda _: reply(403), "does not allow"),
        (lambda _: reply(404), "the DICOMweb one"),
        (lambda _: reply(503), "busy"),
        (lambda _: reply(200, b"<html>Log in</html>"), "not DICOMweb"),
        (lambda _: reply(200, b'{"status": "up"}'), "not DICOMweb"),
        (lambda _: reply(200, b"[{", **{"Content-Length": "90"}), "cut half way"),
        (lambda _: None, "cut half way"),
    ],
)
def test_each_failure_is_named_without_the_secret_or_the_search(answer, said, caplog):
    caplog.set_level(logging.DEBUG)
    with serving(answer) as failing, pytest.raises(PbnnError, match=said) as caught:
        find(failing.url, USER, PASSWORD)
    sent = failing.asked[0].headers["Authorization"].split()[1]
    told = "".join(traceback.format_exception(caught.value, limit=0))
    assert "A4711" not in told
    assert not any(secret in told + caplog.text for secret in (PASSWORD, sent))


def test_a_silent_server_times_out_and_a_stopped_one_is_unreachable(monkeypatch):
    monkeypatch.setattr("napari_pbnn.pacs.connection.TIMEOUT_S", 0.05)
    given_up = threading.Event()
    with serving(lambda _: given_up.wait(30) and None) as silent:
        with pytest.raises(PbnnError, match="timed out"):
            find(silent.url)
        given_up.set()
    with socket.socket() as ours, pytest.raises(PbnnError, match="cannot be reached"):
        ours.bind(("127.0.0.1", 0))
        find(f"http://127.0.0.1:{ours.getsockname()[1]}")


def test_a_redirect_is_followed_only_within_the_server(monkeypatch):
    with serving(lambda _: listing([])) as other:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        with (
            serving(lambda _: reply(307, Location=other.url)) as named,
            pytest.raises(PbnnError, match="redirects to another address"),
        ):
            find(named.url, secret="token")
    assert other.asked == []
    with serving(lambda r: listing([1]) if "new" in r.path else reply(307, Location="/new")) as own:
        assert len(find(own.url, secret="token")) == 1
    assert {request.headers["Authorization"] for request in own.asked} == {"Bearer token"}


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_is_verified(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(lambda _: listing([1]), tls) as secure:
        with pytest.raises(PbnnError, match="No trusted TLS connection"):
            find(secure.url, USER, PASSWORD)
        assert secure.asked == []
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        assert len(find(secure.url, USER, PASSWORD)) == 1


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        (("https://ada:hunter2@pacs.invalid",), "must hold no password"),
        (("https://pacs.invalid/?token=hunter2",), "must hold no password"),
        (("hunter2",), "DICOMweb address"),
        (("https://pacs.invalid:hunter2",), "DICOMweb address"),
        (("http://pacs.invalid", "ada", "hunter2"), "in clear"),
        (("http://127.0.0.1.invalid", "", "hunter2"), "in clear"),
        (("https://pacs.invalid", "", "hunter2\nhunter2"), "no token"),
    ],
)
def test_an_unsafe_address_is_refused_before_any_connection(fields, said):
    with pytest.raises(PbnnError, match=said) as caught:
        Server(*fields)
    assert "hunter2" not in str(caught.value)


def test_no_server_is_assumed_and_the_environments_secret_is_for_its_own(monkeypatch):
    with pytest.raises(PbnnError, match="No archive has been named"):
        named_server(None, None)
    monkeypatch.setenv(server.URL, "https://one.invalid/")
    monkeypatch.setenv(server.TOKEN, "hunter2")
    assert named_server(None, None).with_secret().secret == "hunter2"
    assert named_server("https://two.invalid", None).with_secret().secret == ""
    assert "hunter2" not in repr(named_server(None, None).with_secret())


def test_login_keeps_a_password_in_the_keyring_alone(orthanc, command, own_keyring, monkeypatch):
    def login(password):
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{password}\n"))
        ran = command("pacs", "login", "--url", orthanc, "--user", USER)
        server._typed.clear()
        return ran

    assert "asks for a user" in command("pacs", "find", "--url", orthanc, "--patient", "X").err
    assert "refused the user or password (HTTP 401)" in login("wrong").err
    own_keyring.priority = 0.5  # as those that write a plain file have
    assert "no keyring" in login(PASSWORD).err
    assert own_keyring.kept == {}
    own_keyring.priority = 1
    assert login(PASSWORD).status == 0
    assert "TRIAL0415" in command("pacs", "find", "--patient", "PHANTOM").out
    assert not (config_folder() / "pacs.json").stat().st_mode & 0o077
    assert [json.loads(file.read_text()) for file in config_folder().iterdir()] == [
        {"url": orthanc, "user": USER}
    ]


def test_dates_are_read_only_where_they_are_plain():
    today = f"{datetime.date.today():%Y%m%d}"
    for text, days in {
        "2024/01/31": ("20240131", "20240131"),
        "20240101-20240131": ("20240101", "20240131"),
        " 2024-01-01 to Today": ("20240101", today),
        "..2024.01.31": ("", "20240131"),
        "2024-01-31..": ("20240131", ""),
    }.items():
        assert Query(date=text).days == days
    for text in ("01/02/2024", "2024-02-30", "2024-02-01..2024-01-01", "..", "*"):
        with pytest.raises(PbnnError, match="is no date"):
            Query(date=text)
