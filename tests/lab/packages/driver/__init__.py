"""The driver's packages, as NVIDIA and Canonical name and relate them."""

from .canonical import canonical
from .nvidia_apt import debian, ubuntu
from .nvidia_dnf import enterprise_linux
from .release import Release

__all__ = ["Release", "canonical", "debian", "enterprise_linux", "ubuntu"]
