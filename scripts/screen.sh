#!/bin/sh
# Make sure that Linux can show a napari window: Qt's libraries, OpenGL and, without a display,
# Xvfb. Installs what is missing where that needs no password; otherwise prints the line to run.
# Further Debian packages may be given as arguments.
set -eu
[ "$(uname)" = Linux ] || exit 0

wanted="libgl1 libegl1 libglx-mesa0 libgl1-mesa-dri libxkbcommon-x11-0 libxcb-cursor0
libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0
libdbus-1-3 libfontconfig1 libglib2.0-0 fonts-dejavu-core $*"
display="${DISPLAY:-}${WAYLAND_DISPLAY:-}"
[ -n "$display" ] || wanted="$wanted xvfb"

if ! command -v dpkg-query >/dev/null; then
    if [ -z "$display" ] && ! command -v Xvfb >/dev/null; then
        echo "There is no display. Install Xvfb and Mesa, then try again. On Fedora:" >&2
        echo "    sudo dnf install xorg-x11-server-Xvfb mesa-dri-drivers xcb-util-cursor" >&2
        exit 1
    fi
    exit 0
fi

installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
missing=""
for package in $wanted; do
    # Debian 13 and Ubuntu 24.04 added "t64" to some names.
    echo "$installed" | grep -qxF -e "$package" -e "${package}t64" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" = 0 ]; then
    as_root=""
elif sudo -n true 2>/dev/null; then
    as_root="sudo -n"
else
    echo "Some system packages are missing. Install them with:" >&2
    echo "    sudo apt-get update && sudo apt-get install$missing" >&2
    # With a screen of some kind the window may work all the same.
    [ -n "$display" ] || command -v Xvfb >/dev/null || exit 1
    exit 0
fi
echo "Installing:$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
