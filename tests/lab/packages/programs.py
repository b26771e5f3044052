"""The driver's programs and libraries, whichever vendor packs them."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from .. import base_image, cache
from ..errors import call
from .model import Files, fake_binary

NVML_SOURCES = Path(__file__).parents[1] / "nvml"
# The first driver branch that gets each of Debian's builds of nvidia-smi.
SMI_PACKAGES = {0: "nvidia-tesla-535-smi", 550: "nvidia-smi"}
VERSION_PLACEHOLDER = b"@LIBRARY_VERSION@"


def _download(directory: Path) -> None:
    """Take nvidia-smi from the non-free part of the base image's mirror. The machine's own apt state is not used."""
    mirror = (base_image.directory() / "downloads/sources.list").read_text().split()[1]
    with tempfile.TemporaryDirectory() as scratch:
        keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
        Path(scratch, "sources.list").write_text(f"deb [signed-by={keyring}] {mirror} {base_image.SUITE} non-free\n")
        for name in ("empty", "lists"):
            Path(scratch, name).mkdir()
        places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "empty", "State::Lists": "lists", "Cache": ""}
        apt = ["apt-get", "-qq", *(f"-oDir::{name}={scratch}/{place}" for name, place in places.items())]
        call(*apt, "update", "--error-on=any")
        call(*apt, "download", *SMI_PACKAGES.values(), cwd=scratch)
        for name in SMI_PACKAGES.values():
            call("dpkg-deb", "--extract", next(Path(scratch).glob(f"{name}_*.deb")), Path(scratch, name))
            program = next(Path(scratch, name).glob("usr/lib/nvidia/*/nvidia-smi"))
            call("install", program, directory / name)


def _downloaded() -> Path:
    return cache.entry("nvidia-smi", _download, base_image.SUITE, SMI_PACKAGES)


def _compile(directory: Path) -> None:
    # nvidia-smi prints N/A for what a library calls unsupported, and an error for what it lacks.
    names = {name for file in _downloaded().iterdir() for name in re.findall(rb"nvml\w+(?=\0)", file.read_bytes())}
    stubs = "".join(f"__attribute__((weak)) int {name.decode()}(void) {{ return 3; }}\n" for name in sorted(names))
    (directory / "unsupported.c").write_text(stubs)
    cuda, machine = NVML_SOURCES / "cuda.c", NVML_SOURCES / "machine.c"
    nvml = [*sorted(set(NVML_SOURCES.glob("*.c")) - {cuda}), directory / "unsupported.c"]
    sources = {"libcuda": [cuda, machine], "libnvidia-ml": nvml}
    for name, files in sources.items():
        call("gcc", "-shared", "-fPIC", "-s", f"-Wl,-soname,{name}.so.1", "-o", directory / name, *files)


def _compiled(name: str) -> Path:
    return cache.entry("nvidia-libraries", _compile, *inputs(), Path(__file__)) / name


def service(name: str, version: str, program: str) -> Files:
    """A daemon and its unit. From R620, the version of Fabric Manager and IMEX is their own, such as 2.0.0.rel1."""
    unit = (
        f"[Unit]\nDescription={name}\nBefore=kubelet.service\n\n[Service]\nType=oneshot\nRemainAfterExit=yes\n"
        f"ExecStart={program}\nExecStop={program} --stop\n\n[Install]\nWantedBy=multi-user.target\n"
    )
    return fake_binary(program, version) | {f"/usr/lib/systemd/system/{name}.service": unit}


def smi(version: str) -> Files:
    """Debian's real nvidia-smi. What it lacks for later releases is added by the library, in nvml/smi.c."""
    branch = max(first for first in SMI_PACKAGES if first <= int(version.partition(".")[0]))
    return {"/usr/bin/nvidia-smi": _downloaded() / SMI_PACKAGES[branch]}


def library(name: str, version: str) -> bytes:
    """The content of libcuda or libnvidia-ml."""
    stamp = version.encode().ljust(len(VERSION_PLACEHOLDER), b"\0")
    return _compiled(name).read_bytes().replace(VERSION_PLACEHOLDER, stamp)


def inputs() -> tuple[object, ...]:
    """What these are built from, outside this directory."""
    return (NVML_SOURCES, _downloaded())
