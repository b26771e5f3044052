"""The operating systems that a node can have. Each is Debian 13 with that system's identity and repositories."""

from __future__ import annotations

from dataclasses import dataclass

# ID and version: the suite, and the key file in NVIDIA's repository.
_APT = {
    ("debian", "12"): ("bookworm", "3bf863cc.pub"),
    ("debian", "13"): ("trixie", "8793F200.pub"),
    ("ubuntu", "22.04"): ("jammy", "3bf863cc.pub"),
    ("ubuntu", "24.04"): ("noble", "3bf863cc.pub"),
}
_EL_KEYS = {"9": "D42D0685.pub", "10": "CDF6BA43.pub"}
_EL_NAMES = {"rocky": "Rocky Linux", "almalinux": "AlmaLinux", "rhel": "Red Hat Enterprise Linux"}
CHOICES = [*(" ".join(key) for key in _APT), *(f"{name} {major}.N" for name in _EL_NAMES for major in _EL_KEYS)]


@dataclass(frozen=True)
class System:
    """The ID and VERSION_ID of os-release."""

    id: str
    version: str

    def __str__(self) -> str:
        return f"{self.id} {self.version}"

    @property
    def is_known(self) -> bool:
        return self.major in _EL_KEYS if self.is_el else (self.id, self.version) in _APT

    @property
    def is_el(self) -> bool:
        return self.id in _EL_NAMES

    @property
    def major(self) -> str:
        return self.version.partition(".")[0]

    @property
    def distro(self) -> str:
        """Its directory in NVIDIA's repository."""
        return f"rhel{self.major}" if self.is_el else self.id + self.version.replace(".", "")

    @property
    def suite(self) -> str:
        return _APT[self.id, self.version][0]

    @property
    def key_file(self) -> str:
        return _EL_KEYS[self.major] if self.is_el else _APT[self.id, self.version][1]

    @property
    def archive(self) -> str:
        """The directory of the distribution's own packages on the lab's web server."""
        return {"debian13": "debian", "ubuntu2404": "ubuntu", "rhel9": "rocky"}.get(self.distro, self.distro)

    @property
    def identity(self) -> dict[str, str]:
        """The files that make Debian 13 call itself this system."""
        if self == DEBIAN:
            return {}
        if self.is_el:
            name = _EL_NAMES[self.id]
            fields = {"NAME": name, "ID_LIKE": "rhel centos fedora", "PLATFORM_ID": f"platform:el{self.major}"}
            others = {"/etc/redhat-release": f"{name} release {self.version}\n"}
        elif self.id == "ubuntu":
            fields = {"NAME": "Ubuntu", "ID_LIKE": "debian"}
            fields |= dict.fromkeys(("VERSION_CODENAME", "UBUNTU_CODENAME"), self.suite)
            others = {"/var/lib/shim-signed/mok/.keep": ""}
        else:
            fields = {"NAME": "Debian GNU/Linux", "VERSION_CODENAME": self.suite}
            others = {"/etc/debian_version": f"{self.version}.0\n"}
        fields |= {"ID": self.id, "VERSION_ID": self.version, "PRETTY_NAME": f"{fields['NAME']} {self.version}"}
        return {"/usr/lib/os-release": "".join(f'{key}="{value}"\n' for key, value in fields.items()), **others}


DEBIAN, UBUNTU, ROCKY = System("debian", "13"), System("ubuntu", "24.04"), System("rocky", "9.6")
