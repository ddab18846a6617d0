"""Which archive the user has named, and where its password or token is kept.

Scripts can set `NAPARI_PBNN_PACS_URL`, with either `NAPARI_PBNN_PACS_USER` and
`NAPARI_PBNN_PACS_PASSWORD` or a bearer token in `NAPARI_PBNN_PACS_TOKEN`. If the address is set,
the others apply to it alone. Without a keyring, the window asks for the secret each time that it is
started. A secret travels over plain HTTP only to this computer, and no redirect to another server
is followed.
"""

import ipaddress
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from napari_pbnn.atomic import atomic_file
from napari_pbnn.errors import PbnnError
from napari_pbnn.user_folders import config_folder, make_private

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

URL, USER, PASSWORD, TOKEN = (
    f"NAPARI_PBNN_PACS_{name}" for name in ("URL", "USER", "PASSWORD", "TOKEN")
)
EXAMPLE = "https://pacs.example.org/dicom-web"
NO_KEYRING = (
    "This computer has no keyring that can be used, so the password or token is not kept. "
    f"{PASSWORD} or {TOKEN} can hold it."
)

# What was typed in this program, so that it is asked only once where there is no keyring.
_typed: dict[tuple[str, str], str] = {}


@dataclass(frozen=True)
class Server:
    """A DICOMweb address. `secret` is the password of `user` or, without a user, a bearer token."""

    url: str
    user: str = ""
    secret: str = field(default="", repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", _checked(self.url))
        object.__setattr__(self, "user", self.user.strip())
        if not self.user:
            object.__setattr__(self, "secret", token := self.secret.strip())
            if not (token.isascii() and token.isprintable()):
                raise PbnnError("That is no token. For a password, give the user's name too.")
        if self.secret and not (self.url.startswith("https:") or _is_local(self.url)):
            raise PbnnError(
                f"A password or token would travel to {self.host} in clear, so it is not sent. "
                "Give the archive's https:// address."
            )

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    def with_secret(self) -> "Server":
        """With the secret that was typed, or else the environment's, or else the keyring's."""
        secret = self.secret or _typed.get((self.url, self.user), "")
        if not secret and _environment_is_for(self.url):
            secret = os.environ.get(PASSWORD if self.user else TOKEN, "")
        if not secret:
            with suppress(Exception):  # Each backend has its own ways to fail.
                secret = _keyring().get_password(*self._entry) or ""
        return replace(self, secret=secret)

    def remember(self) -> bool:
        """Keep the address for next time, and a secret in the keyring. False if there is none."""
        with suppress(PbnnError), atomic_file(config_folder() / "pacs.json") as partial:
            partial.write_text(json.dumps({"url": self.url, "user": self.user}), encoding="ascii")
            make_private(partial)
        if not self.secret:
            return True
        _typed[self.url, self.user] = self.secret
        with suppress(Exception):
            _keyring().set_password(*self._entry, self.secret)
            return True
        return False

    @property
    def _entry(self) -> tuple[str, str]:
        return f"napari-pbnn {self.url}", self.user or "token"


def usual_address() -> tuple[str, str]:
    """The address and the user in the environment, or else those of last time; or empty strings."""
    last = {"url": "", "user": ""}
    with suppress(OSError, TypeError, ValueError):
        last |= json.loads((config_folder() / "pacs.json").read_bytes())
    url = os.environ.get(URL) or str(last["url"])
    return url, os.environ.get(USER) or str(last["user"]) * (url.rstrip("/") == last["url"])


def named_server(url: str | None, user: str | None) -> Server:
    """The server that flags name, completed from `usual_address`."""
    usual_url, usual_user = usual_address()
    if not (url := url or usual_url):
        raise PbnnError(f"No archive has been named. Give its address with --url, or in {URL}.")
    if user is None and _checked(url) == usual_url.rstrip("/"):
        user = usual_user
    if user is None and _environment_is_for(_checked(url)):
        user = os.environ.get(USER)
    return Server(url, user or "")


def _environment_is_for(url: str) -> bool:
    """Credentials that stand beside an address in the environment are for that address alone."""
    return (os.environ.get(URL) or url).strip().rstrip("/") == url


def _checked(url: str) -> str:
    """No message repeats the address, since a wrong one may hold a secret."""
    url = url.strip().rstrip("/")
    if set(url) & set("@?#"):
        raise PbnnError(
            "The address must hold no password, token or query, since it is shown and remembered. "
            "Give the user and the password or token apart from it."
        )
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.isprintable() and not set(url) & set(" \\")
        if plain and url.startswith(("http://", "https://")) and parts.hostname and parts.port != 0:
            return url
    raise PbnnError(f"Give the archive's DICOMweb address, such as {EXAMPLE}.")


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _keyring() -> "KeyringBackend":
    """The system's keyring. Those that write a plain file rank under 1, and are refused."""
    import keyring

    chosen = keyring.get_keyring()
    best = getattr(chosen, "backends", [chosen])[0]
    if best.priority < 1:
        raise LookupError("no keyring")
    return best
