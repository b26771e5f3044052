import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd import unit
from tests.unit.node.fake_host import FakeHost

from .support import Outcome, facts

PACKAGED, LOCAL = (f"{prefix}/lib/systemd/system/containerd.service" for prefix in ("/usr", "/usr/local"))
STOCK = """\
[Unit]
Description=containerd
After=network.target local-fs.target
[Service]
ExecStart=/usr/local/bin/containerd
Type=notify
LimitNOFILE=infinity
OOMScoreAdjust=-999
"""
SITE = (
    STOCK + '# RDMA\n LimitMEMLOCK = infinity\nEnvironment="A=1" \\\n# why\n  "B=2"\n[Unit]\nRequiresMountsFor=/data\n'
)


@pytest.fixture
def host(tmp_path):
    return FakeHost(tmp_path)


def node(host, source="tarball"):
    return facts(source=source, binary="/usr/local/bin/containerd", unit=unit.unit_facts(host, None))


@pytest.mark.parametrize(
    "text", [SITE, SITE.replace("\n", "\r\n"), "\ufeff" + SITE.rstrip()], ids=["lf", "crlf", "bom"]
)
def test_what_no_stock_unit_says_is_kept(host, text):
    found = node(host.put(unit.UNIT_FILE, text))
    assert found["unit"]["site_settings"] == ["LimitMEMLOCK", "Environment", "RequiresMountsFor"]
    assert unit.kept_text(host, found, "docker").splitlines()[1:] == [
        *("[Service]", "OOMScoreAdjust=-999", "LimitMEMLOCK=infinity", 'Environment="A=1"  "B=2"'),
        *("[Unit]", "RequiresMountsFor=/data"),
    ]


def test_a_stock_unit_needs_no_drop_in(host):
    assert unit.kept_text(host, node(host.put(unit.UNIT_FILE, STOCK)), "docker") is None


@pytest.mark.parametrize(
    ("path", "present", "source", "kept"),
    [
        (unit.UNIT_FILE, "tarball", "keep", False),
        (LOCAL, "tarball", "distro", True),
        (PACKAGED, "distro", "keep", True),
        (unit.UNIT_FILE, "distro", "docker", False),
        (unit.UNIT_FILE, "distro", "tarball", False),
        (LOCAL, "distro", "tarball", True),
    ],
)
def test_the_plan_names_the_settings_where_the_unit_file_is_replaced(host, path, present, source, kept):
    found = node(host.put(path, SITE), present)
    messages = [item["message"] for item in Outcome(found, source=source).plan.findings]
    assert ["LimitMEMLOCK, Environment" in message for message in messages] == [True] * kept
    assert (unit.kept_text(host, found, source) is not None) == kept


def test_a_second_change_adds_to_the_drop_in_whose_settings_still_win(host):
    found = node(host.put(PACKAGED, "[Service]\nLimitMEMLOCK=1\nExecStart=/usr/bin/containerd -l debug\n"), "distro")
    unit.keep(host, found, unit.kept_text(host, found, "keep"))
    assert unit.kept_text(host, found, "keep") == host.read(unit.KEPT_SETTINGS)
    host.put(PACKAGED, "[Service]\nLimitMEMLOCK=2\n")
    assert unit.kept_text(host, found, "keep").splitlines()[2:] == [
        *("LimitMEMLOCK=2", "LimitMEMLOCK=1", "ExecStart=", "ExecStart=/usr/bin/containerd -l debug")
    ]


def test_drop_ins_follow_the_binary_and_are_backed_up(host):
    starts, other = (f"{unit.UNIT_FILE}.d/{name}.conf" for name in ("starts", "other"))
    text = "ExecStart={0}/containerd -c /etc/containerd/c.toml\nExecStartPost=-{0}/ctr version\n"
    unrelated = "ExecStartPre=/usr/local/bin/containerd-prepare /opt/usr/local/bin/ctr\n"
    host.put(starts, text.format("/usr/local/bin")).put(other, unrelated).put(LOCAL, STOCK)
    assert unit.backup_paths(host, node(host)) == [unit.UNIT_FILE, unit.KEPT_SETTINGS, starts, LOCAL]
    unit.repoint(host, "/usr/local/bin/containerd", "/usr/bin")
    assert (host.read(starts), host.read(other)) == (text.format("/usr/bin"), unrelated)


def test_a_units_secrets_stay_on_the_node_and_as_private_as_they_were(host):
    text = STOCK + "Environment=A=1 \\\n KEY=hunter2\nExecStartPre=/bin/get https://me:hunter2@a.test/\n"
    found = node(host.put(unit.UNIT_FILE, text, mode=0o600))
    kept = unit.kept_text(host, found, "docker")
    unit.keep(host, found, kept)
    assert "hunter2" not in f"{found} {unit.shown(text)} {unit.shown(kept)}"
    assert host.path(unit.KEPT_SETTINGS).stat().st_mode & 0o777 == 0o600
