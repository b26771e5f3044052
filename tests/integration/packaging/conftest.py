import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.lab import CHECKOUT

BIN = Path(sys.executable).parent


@pytest.fixture(scope="session")
def tarball(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    command = [BIN / "ansible-galaxy", "collection", "build", "--output-path", directory]
    subprocess.run(command, cwd=CHECKOUT, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    return next(directory.glob("*.tar.gz"))


@pytest.fixture(scope="session")
def unpacked(tarball, tmp_path_factory):
    """The collection in a real ansible_collections directory, which ansible-test insists on."""
    directory = tmp_path_factory.mktemp("collections") / "ansible_collections" / "gpufleet" / "rollout"
    directory.mkdir(parents=True)
    subprocess.run(["tar", "-xzf", tarball, "-C", directory], check=True)
    return directory
