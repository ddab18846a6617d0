"""HTTP to one server and no other, and its failures in words."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import ProtocolError, ReadTimeoutError

from napari_pbnn.errors import PbnnError
from napari_pbnn.pacs.server import EXAMPLE, PASSWORD, TOKEN, Server

TIMEOUT_S = 60.0
"""How long an archive may stay silent."""

CUT = "The connection to {} was cut half way. Try again."


class ArchiveError(PbnnError):
    """The archive cannot be used just now, whichever study is asked for."""


class Session(requests.Session):
    """Follows a redirect only within the server's own scheme, host and port.

    Attributes
    ----------
    warned
        Whether the last reply had a Warning header, by which an archive says that it holds more.
    """

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server, self.warned = server, False
        self.auth = self._authorise  # With none, requests would send what ~/.netrc holds.
        # A proxy could read plain HTTP. With TLS, the environment also names the certificates.
        self.trust_env = server.url.startswith("https:")

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        if _origin(request.url or "") != _origin(self._server.url):
            raise ArchiveError(
                f"{self._server.host} redirects to another address, which is not followed. If "
                "that is the archive, give its address; if it is a login page, use a token."
            )
        # Both are allowed in a query, and Debian's Orthanc does not decode them.
        request.url = str(request.url).replace("%2A", "*").replace("%3F", "?")
        request.headers.pop("Host", None)  # dicomweb-client leaves the port out of it.
        response = super().send(request, **options)
        self.warned |= response.headers.pop("Warning", None) is not None
        return response

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """Keep the credentials: `send` has seen to it that a redirect stays on the server."""

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        user, secret = self._server.user, self._server.secret
        if secret:
            basic = b64encode(f"{user}:{secret}".encode()).decode()
            request.headers["Authorization"] = f"Basic {basic}" if user else f"Bearer {secret}"
        return request


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


@contextmanager
def explained(server: Server) -> Iterator[None]:
    """Put failures into our own words. Those of the libraries quote the search, and so a name."""
    try:
        yield
    except (PbnnError, MemoryError):
        raise
    except Exception as error:  # A reply that is not DICOMweb raises many kinds.
        raise ArchiveError(_cause(error, server)) from None


def status_of(error: Exception) -> int | None:
    """The HTTP status, if the error is a refusal."""
    response = error.response if isinstance(error, requests.HTTPError) else None
    return None if response is None else response.status_code


def _cause(error: Exception, server: Server) -> str:
    host, inner = server.host, next(iter(error.args), None)
    if status := status_of(error):
        return _refusal(status, server)
    if isinstance(error, requests.exceptions.SSLError):
        return (
            f"No trusted TLS connection to {host} could be made. Check the address. If your "
            "hospital signs its own certificates, name their file in REQUESTS_CA_BUNDLE."
        )
    if isinstance(error, requests.ReadTimeout) or isinstance(inner, ReadTimeoutError):
        return f"{host} timed out: it did not answer for {TIMEOUT_S:g} s. Try again later."
    if isinstance(inner, ProtocolError):
        return CUT.format(host)
    if isinstance(error, requests.ConnectionError):
        return f"{host} cannot be reached. Check the address, the network, and that it is running."
    return (
        f"The reply of {host} is damaged, or is not DICOMweb. Check that the address is the "
        f"DICOMweb one, such as {EXAMPLE}."
    )


def _refusal(status: int, server: Server) -> str:
    if status == 401 and server.secret:
        said = f"refused the {'user or password' if server.user else 'token'}"
        advice = "It is wrong, or has expired."
    elif status == 401:
        said = "asks for a user and password, or a token"
        advice = f"Enter them in the window or with `pacs login`, or set {PASSWORD} or {TOKEN}."
    elif status == 403:
        said, advice = "does not allow you this", "Ask its administrator for the right."
    elif status in (404, 410):
        said = "does not have what was asked for"
        advice = f"Search again, and check that the address is the DICOMweb one, such as {EXAMPLE}."
    elif status >= 500 or status in (408, 429):
        said, advice = "is busy or has failed", "Try again later."
    else:
        said, advice = "refused the request", "Its administrator can tell why."
    return f"{server.host} {said} (HTTP {status}). {advice}"
