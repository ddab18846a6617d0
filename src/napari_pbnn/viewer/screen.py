"""A screen for a Linux machine that has none. Importing this loads no Qt."""

import os
import shutil
import sys

from napari_pbnn.errors import PbnnError

# Qt ends the process when it loses its screen, so the server has to outlive us. This shell stops
# it once our end of its input closes, which also covers a crash.
_SERVE = (
    "exec 2>/dev/null; Xvfb -displayfd 1 -nolisten tcp -noreset -screen 0 1920x1080x24 -dpi 96 & "
    "exec >&-; read _; kill $!"
)


def has_screen() -> bool:
    """Whether a window would be drawn. On Qt's `offscreen` platform canvases stay blank."""
    if os.environ.get("QT_QPA_PLATFORM", "").startswith(("offscreen", "minimal")):
        return False
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def start_virtual_screen() -> None:
    """Send this process's windows to an Xvfb of its own. Call it before Qt starts."""
    if sys.platform != "linux" or not shutil.which("Xvfb"):
        raise PbnnError(
            "There is no display to draw on, and no Xvfb. On Debian or Ubuntu run "
            "`sudo apt-get install xvfb`; `napari-pbnn predict` needs no display."
        )
    (lifeline, _held_until_exit), (answer, answering) = os.pipe(), os.pipe()
    wiring = [(os.POSIX_SPAWN_DUP2, lifeline, 0), (os.POSIX_SPAWN_DUP2, answering, 1)]
    os.posix_spawnp("sh", ["sh", "-c", _SERVE], os.environ, file_actions=wiring)
    os.close(lifeline)
    os.close(answering)
    with os.fdopen(answer) as stream:
        number = stream.readline().strip()
    if not number:
        raise PbnnError("There is no display to draw on, and Xvfb did not start.")
    os.environ.update(DISPLAY=f":{number}", QT_QPA_PLATFORM="xcb")
    os.environ.pop("WAYLAND_DISPLAY", None)
