"""An Orthanc archive on this computer alone, with the phantom in it, for trying and for tests."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import MRImageStorage, generate_uid
from scipy import ndimage

from napari_pbnn.data.case import Case
from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.errors import PbnnError
from napari_pbnn.pacs.archive import Archive

PATIENT_ID = "PHANTOM"
_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
_TIMING = {"t1": (500, 12), "t1ce": (500, 12), "t2": (4000, 100), "flair": (9000, 120)}
# Debian's Orthanc has no setting for its address, and would listen on every network. Preloaded,
# this hands it our loopback socket instead. If it fails to load, Orthanc finds the port taken.
_BIND = """
int dup2(int, int), prctl(int, ...);
int bind(int socket, void *address, unsigned length) {
    prctl(1, 9L);  /* PR_SET_PDEATHSIG, SIGKILL: Orthanc would outlive a closed terminal. */
    return dup2(%d, socket) < 0 ? -1 : 0;
}
"""


def missing_packages() -> list[str]:
    """The Debian packages that `orthanc` needs and that are not installed."""
    found = {
        "orthanc": _program(),
        "orthanc-dicomweb": _PLUGIN.exists(),
        "gcc": shutil.which("gcc"),
    }
    return [package for package, there in found.items() if not there]


def _program() -> str | None:
    return shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")


@contextmanager
def orthanc(port: int = 0, **settings: object) -> Iterator[str]:
    """Run an empty archive on 127.0.0.1, and yield its address. Its content goes with it.

    Port 0 is any that is free, and `settings` are added to Orthanc's configuration.
    """
    if missing := missing_packages():
        # Debian would start a service of its own, which listens on the network.
        off = " && sudo systemctl disable --now orthanc" * ("orthanc" in missing)
        install = f"sudo apt install {' '.join(missing)}{off}"
        raise PbnnError(f"The trial archive needs Debian or Ubuntu, and: {install}")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="orthanc-")))
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise PbnnError(f"Port {port} is taken. Choose another with --port.") from error
        with listener:
            port = listener.getsockname()[1]
            configuration = {
                "HttpPort": port,
                "HttpThreadsCount": 8,
                "DicomServerEnabled": False,
                "WebDavEnabled": False,
                "AuthenticationEnabled": False,
                "StorageDirectory": str(folder),
                "SyncStorageArea": False,
                "HttpCompressionEnabled": False,
                "DefaultEncoding": "Utf8",
                "Plugins": [str(_PLUGIN)],
                "DicomWeb": {"Enable": True},
            }
            (folder / "orthanc.json").write_text(
                json.dumps(configuration | settings), encoding="utf-8"
            )
            build = ["gcc", "-shared", "-fPIC", "-nostdlib", "-xc", "-", "-o", "bind.so"]
            subprocess.run(
                build, input=_BIND % listener.fileno(), text=True, cwd=folder, check=True
            )
            process = subprocess.Popen(
                [str(_program()), "orthanc.json"],
                cwd=folder,
                env=os.environ | {"LD_PRELOAD": "./bind.so"},
                pass_fds=[listener.fileno()],
                stderr=subprocess.DEVNULL,
            )
        stack.callback(process.wait)
        stack.callback(process.kill)
        yield f"http://127.0.0.1:{port}/dicom-web"  # Requests wait in the socket until it is up.


def fill(archive: Archive, case: Case) -> Iterator[float]:
    """Store a phantom as two studies, the earlier with a smaller tumour. Yield the share done."""
    studies = {"20240115": _shrunk(case), "20240415": case.sequences}
    for done, (date, images) in enumerate(studies.items()):
        for number, name in enumerate(images, 1):
            if refusal := archive.store(_series(images[name], name, number, date)):
                raise PbnnError(f"The archive refused the phantom: {refusal}.")
            yield (done + number / len(images)) / len(studies)


def _shrunk(case: Case) -> Mapping[str, NDArray[np.float32]]:
    """The images with the tissue round the tumour drawn towards its centre."""
    assert case.truth is not None
    grid = np.indices(case.truth.shape, np.float32)
    offsets = grid - np.argwhere(case.truth).mean(axis=0).astype(np.float32)[:, None, None, None]
    reach = np.cbrt(case.truth.sum()) / 2
    at = grid + 0.5 * offsets * np.exp(-(offsets**2).sum(axis=0) / (2 * reach**2))
    moved = {n: ndimage.map_coordinates(image, at, order=0) for n, image in case.sequences.items()}
    return {n: np.where(m > 0, m, case.sequences[n]) * case.brain for n, m in moved.items()}


def _series(image: NDArray[np.float32], name: str, number: int, date: str) -> list[Dataset]:
    """The axial slices of a (slice, row, column) image on the working grid."""

    def uid(*parts: object) -> str:
        return generate_uid(entropy_srcs=[PATIENT_ID, date, repr(parts)])

    shared: dict[Any, Any] = {
        "PatientName": "Phantom^Synthetic",
        "PatientID": PATIENT_ID,
        "StudyDate": date,
        "StudyTime": "120000",
        "StudyID": "1",
        "AccessionNumber": f"TRIAL{date[4:]}",
        "StudyDescription": "Synthetic brain with a glioma",
        "StudyInstanceUID": uid(),
        "FrameOfReferenceUID": uid("frame"),
        "SeriesInstanceUID": uid(name),
        "SeriesNumber": number,
        "SeriesDescription": SEQUENCE_LABELS[name],
        "SOPClassUID": MRImageStorage,
        "Modality": "MR",
        "RepetitionTime": _TIMING[name][0],
        "EchoTime": _TIMING[name][1],
        "InversionTime": 2500 if name == "flair" else None,
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [1, 1],
        "SliceThickness": 1,
    }
    slices = []
    for index, pixels in enumerate(np.rint(image).astype(np.uint16)):
        dataset = Dataset()
        dataset.update(shared)
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        dataset.SOPInstanceUID, dataset.InstanceNumber = uid(name, index), index + 1
        dataset.ImagePositionPatient = [0, 0, index]
        dataset.preamble = bytes(128)
        dataset.file_meta.FileMetaInformationGroupLength = 0  # pydicom then writes the true one.
        slices.append(dataset)
    return slices
