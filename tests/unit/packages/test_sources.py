import base64
import hashlib
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.names import driver_repository
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages import apt_sources, dnf_config
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages.keys import trusted_key
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages.model import Hold, version_order
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.toolkit import toolkit_repository
from tests.unit.node.fake_host import FakeHost

CUDA = "https://developer.download.nvidia.com/compute/cuda/repos"
SAVED_AS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "padded": lambda text: "\n" + text.replace("\n", "  \n"),
    "no last line end": str.rstrip,
}


def system(id="ubuntu", version="24.04", arch="x86_64"):
    family = "debian" if id in ("debian", "ubuntu") else "rhel"
    return {"id": id, "version": version, "family": family, "arch": arch, "name": f"{id} {version}"}


@pytest.mark.parametrize(
    ("os", "driver", "toolkit"),
    [
        (system("debian", "12"), "debian12/x86_64/3bf863cc.pub", "deb/amd64"),
        (system("debian", "13"), "debian13/x86_64/8793F200.pub", "deb/amd64"),
        (system("ubuntu", "22.04", "aarch64"), "ubuntu2204/sbsa/3bf863cc.pub", "deb/arm64"),
        (system("rocky", "9.6"), "rhel9/x86_64/D42D0685.pub", "rpm/x86_64"),
        (system("almalinux", "10.0", "aarch64"), "rhel10/sbsa/CDF6BA43.pub", "rpm/aarch64"),
    ],
)
def test_upstream_addresses(os, driver, toolkit):
    repository = driver_repository(os, None)
    assert repository.key_url == f"{CUDA}/{driver}"
    assert repository.fingerprints[0].endswith(driver[-12:-4].upper())
    repository = toolkit_repository(os, None)
    assert repository.url == f"https://nvidia.github.io/libnvidia-container/stable/{toolkit}"
    assert repository.key_url == "https://nvidia.github.io/libnvidia-container/gpgkey"


@pytest.mark.parametrize(
    "url", ["http://m/c", " http://m/c/ ", "http://m/c/ubuntu2404/x86_64/", "http://m/c/{distro}/{arch}"]
)
def test_mirror_may_be_given_as_base_directory_or_pattern(url):
    assert driver_repository(system(), {"url": url}).url == "http://m/c/ubuntu2404/x86_64"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"url": "mirror.example.com"}, "not a valid URL"),
        ({"url": "http://m/{release}"}, "{distro}"),
        ({"url": "http://user:secret@m/a\nTrusted: yes"}, "not a valid URL"),
        ({"key_fingerprint": "3BF863CC"}, "40 hex digits"),
    ],
)
def test_bad_mirror_settings_are_named(options, named):
    with pytest.raises(RolloutError) as caught:
        driver_repository(system(), options)
    assert named in str(caught.value)
    assert "secret" not in str(caught.value)


def test_unknown_system_needs_a_described_or_unmanaged_repository():
    with pytest.raises(RolloutError, match=r"ubuntu 18\.04 is not supported"):
        driver_repository(system(version="18.04"), None)
    assert driver_repository(system(version="18.04"), {"manage": "false"}) is None
    spaced = {"key_url": "/etc/key.asc", "key_fingerprint": "abcd " * 10}
    assert driver_repository(system(version="26.04"), spaced).fingerprints == ("ABCD" * 10,)


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_both_apt_formats_read_alike(tmp_path, save):
    host = FakeHost(tmp_path)
    one_line = (
        "deb [ arch=amd64 signed-by=/k.gpg ] http://m/deb/$(ARCH) ./ # ours\n#deb http://off /\ndeb-src http://s /\n"
    )
    deb822 = (
        "Types: deb deb-src\n# ours\nURIs: https://m/deb/amd64/\nsuites: /\nArchitectures: amd64\nSigned-By: /k.gpg\n\n"
        "Types: deb\nURIs: http://off\nSuites: /\nEnabled: no\n"
    )
    host.put("/etc/apt/sources.list.d/a.list", save(one_line)).put("/etc/apt/sources.list.d/b.sources", save(deb822))
    host.put("/etc/apt/sources.list.d/c.list.save", "deb http://old /\n")
    first, second = apt_sources.read_sources(host, "amd64")
    assert first.options == second.options == {"architectures": "amd64", "signed-by": "/k.gpg"}
    apt_sources.refuse_conflicts([first, second])
    host.put("/etc/apt/sources.list.d/a.list", save("deb http://m/deb/amd64 /\n"))
    with pytest.raises(RolloutError, match=r"a\.list and .*b\.sources"):
        apt_sources.refuse_conflicts(apt_sources.read_sources(host, "amd64"))


def test_embedded_key_survives_and_trust_does_not(tmp_path):
    key = "Signed-By:\n -----BEGIN PGP PUBLIC KEY BLOCK-----\n .\n mQ==\n -----END PGP PUBLIC KEY BLOCK-----\n"
    host = FakeHost(tmp_path).put(
        "/etc/apt/sources.list.d/a.sources", f"Types: deb\nURIs: http://m\nSuites: /\nTrusted: yes\n{key}"
    )
    text = apt_sources.read_sources(host, "amd64")[0].checked().render()
    assert text.replace(": \n", ":\n") == f"Types: deb\nURIs: http://m\nSuites: /\n{key}"


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_version_locks_of_others_are_kept_and_reported(tmp_path, save):
    theirs = save(
        "# Added lock on Monday\nnvidia-imex-570-0:570.172.08-1.*\n*nvidia*580*\n3:libnvidia-ml-535.261.03-1.el9.*\n"
    )
    ours = {"nvidia-driver": "3:580.178.04-1.el9", "libnvidia-nscq-570": "570.211.01-1"}
    text = dnf_config.with_locks(dnf_config.with_locks(theirs, "driver", ours), "toolkit", {"a": "1-1"})
    assert dnf_config.our_locks(text, "driver") == ours
    assert dnf_config.with_locks(dnf_config.with_locks(text, "driver", {}), "toolkit", {}).rstrip() == theirs.rstrip()
    assert dnf_config.foreign_holds(FakeHost(tmp_path).put(dnf_config.LOCK_LIST, text)) == [
        Hold("nvidia-imex-570", "570.172.08-1", dnf_config.LOCK_LIST),
        Hold("*nvidia*580*", "", dnf_config.LOCK_LIST),
        Hold("libnvidia-ml", "3:535.261.03-1.el9", dnf_config.LOCK_LIST),
    ]


def test_lock_that_was_deleted_is_no_longer_ours():
    mark = dnf_config.with_locks("", "driver", {"a": "1-1"}).splitlines()[0]
    assert dnf_config.our_locks(f"{mark}\n", "driver") == {}


def key(seed):
    body = b"\x04" + seed * 300
    fingerprint = hashlib.sha1(b"\x99" + len(body).to_bytes(2, "big") + body).hexdigest().upper()
    return b"\x99" + len(body).to_bytes(2, "big") + body + b"\xcd\x04name", fingerprint


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_only_the_expected_key_of_a_file_is_trusted(save):
    (wanted, fingerprint), (other, other_fingerprint) = key(b"a"), key(b"b")
    armored = trusted_key(other + wanted, [fingerprint], "file")
    assert base64.b64decode("".join(armored.splitlines()[2:-2])) == wanted
    assert trusted_key(save(armored).encode(), [fingerprint], "file") == armored
    with pytest.raises(RolloutError, match=f"has the fingerprint {fingerprint}"):
        trusted_key(armored.encode(), [other_fingerprint], "file")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.binary(max_size=40))
def test_anything_else_is_refused_as_a_key(data):
    with pytest.raises(RolloutError):
        trusted_key(data, ["AB" * 20], "file")


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg to compare with")
@settings(derandomize=True, max_examples=100, deadline=None)
@given(*[st.from_regex(r"([12]:)?1(\.[0-2]{1,2}){1,2}([~+](rc|ds)[12])?-[01](ubuntu[01])?", fullmatch=True)] * 2)
def test_versions_sort_as_dpkg_sorts_them(one, other):
    is_less = subprocess.run(["dpkg", "--compare-versions", one, "lt", other], check=False).returncode == 0
    assert (version_order(one) < version_order(other)) == is_less
