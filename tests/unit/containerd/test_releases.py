import hashlib
import io
import tarfile

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd import releases
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.packaged import docker_repository
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.tarball import unpack
from ansible_collections.gpufleet.rollout.plugins.module_utils.version import find_version

OS = {"id": "debian", "family": "debian", "version": "13", "codename": "trixie", "arch": "x86_64", "glibc": "2.41"}
EL = {**OS, "id": "rocky", "family": "rhel", "version": "9.6", "arch": "aarch64", "glibc": "2.34"}
VERSION = find_version("2.3.4")
SUM = hashlib.sha256(b"data").hexdigest()


@pytest.mark.parametrize(
    ("os", "url", "expected"),
    [
        (OS, None, "https://github.com/containerd/containerd/releases/download/v2.3.4/containerd-2.3.4-linux-amd64"),
        (EL, " https://m.test/c/ ", "https://m.test/c/v2.3.4/containerd-static-2.3.4-linux-arm64"),
        (OS, "/srv/c-{version}-{arch}.tar.gz", "file:///srv/c-2.3.4-amd64"),
    ],
)
def test_the_tarball_fits_the_nodes_architecture_and_c_library(os, url, expected):
    assert releases.containerd_release(os, VERSION, {"url": url}, None).url == f"{expected}.tar.gz"


def test_a_bad_address_is_refused_without_its_password():
    with pytest.raises(RolloutError, match="Placeholders") as error:
        releases.containerd_release(OS, VERSION, {"url": "https://a:hunter2@m.test/{release}"}, None)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("text", [SUM, f"sha256:{SUM}", f" {SUM.upper()}\n", f"{SUM}  containerd.tar.gz"])
def test_a_checksum_is_read_as_people_paste_it(text):
    assert releases.read_checksum(text, "checksum") == SUM


def test_a_file_counts_only_with_its_own_checksum(tmp_path):
    (tmp_path / "runc.amd64").write_bytes(b"data")
    release = releases.runc_release(OS, VERSION, {"url": f"{tmp_path}/{{file}}"})
    with pytest.raises(RolloutError) as error:
        release.download()
    assert releases.is_absent(error.value)
    listing = tmp_path / "runc.sha256sum"
    listing.write_text(f"{SUM}  runc.arm64\n")
    with pytest.raises(RolloutError, match="has no SHA-256"):
        release.download()
    listing.write_text(f"-----BEGIN PGP SIGNED MESSAGE-----\r\n{'0' * 64}  runc.arm64\r\n{SUM} *runc.amd64\r\n")
    assert release.download() == b"data"
    (tmp_path / "runc.amd64").write_bytes(b"other")
    with pytest.raises(RolloutError, match="Nothing was installed"):
        release.download()


def test_a_line_means_a_known_release():
    assert find_version("2.3").covers(releases.exact_release(find_version("2.3")))
    with pytest.raises(RolloutError, match="exact version"):
        releases.exact_release(find_version("9.1"))


def test_only_known_binaries_are_taken_from_a_whole_tarball():
    def archive(*names):
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w:gz") as file:
            for name in names:
                file.addfile(tarfile.TarInfo(name), io.BytesIO())
        return data.getvalue()

    programs = ["containerd", "containerd-shim-runc-v2", "ctr"]
    assert sorted(unpack(archive("README", *(f"bin/{name}" for name in programs)))) == programs
    with pytest.raises(RolloutError, match="lacks containerd-shim-runc-v2, ctr"):
        unpack(archive("bin/containerd"))
    with pytest.raises(RolloutError, match="cannot be unpacked"):
        unpack(b"<html>")


@pytest.mark.parametrize(("os", "path"), [(OS, "debian"), (EL, "centos/9/aarch64/stable")])
def test_dockers_repository_follows_the_system(os, path):
    repository = docker_repository(os, None)
    assert repository.url == f"https://download.docker.com/linux/{path}"
    assert repository.key_url == f"https://download.docker.com/linux/{path.split('/')[0]}/gpg"
