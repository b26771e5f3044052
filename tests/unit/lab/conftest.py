import pytest

from tests.lab import LabError, scenario

DEBIAN = {"old": "1.7.24", "new": "2.1.9"}


class Directory:
    """A scenario's directory."""

    def __init__(self, path):
        self.path = path
        self.write("molecule.yml", "---\n")
        self.targets('rollout_containerd: "2.1"')

    def write(self, name, content):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def targets(self, *lines):
        play = "- import_playbook: gpufleet.rollout.upgrade\n  vars:\n"
        self.write("converge.yml", play + "".join(f"    {line}\n" for line in lines))

    def read(self, lab):
        self.write("lab.yml", lab)
        return scenario.read(self.path, DEBIAN)

    def error(self, lab):
        with pytest.raises(LabError) as caught:
            self.read(lab)
        return str(caught.value)


@pytest.fixture
def directory(tmp_path):
    return Directory(tmp_path)
