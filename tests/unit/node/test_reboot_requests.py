"""The answers are those of needs_restarting.py in dnf-plugins-core 4.3."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.reboot import Wanted, prepare_reboot
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.reboot_requests import reboot_requests
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.system import System
from tests.unit.node.fake_host import FakeHost

REQUIRED = (1, "  * glibc\n  * systemd\n\nReboot is required to fully utilize these updates.\n", "")
QUIET = (0, "Reboot should not be necessary.\n", "")
NO_PLUGIN = (1, "", "No such command: needs-restarting.\n")


@pytest.mark.parametrize(
    ("answer", "reasons", "is_unknown"),
    [(REQUIRED, ["needs-restarting lists glibc, systemd."], False), (QUIET, [], False), (NO_PLUGIN, [], True)],
)
def test_only_a_clear_no_from_dnf_spares_a_drained_node_its_reboot(tmp_path, answer, reasons, is_unknown):
    host = FakeHost(tmp_path).with_os("rocky", "9.6").program("dnf", lambda argv: answer)
    found = reboot_requests(host)
    assert (found.reasons, bool(found.unknown), host.environments[-1]["LANGUAGE"]) == (reasons, is_unknown, "C")
    result = prepare_reboot(System(host), None, Wanted(reboot_for=["requests"], operator_driver=True), check=True)
    assert result["reboot_required"] == (answer != QUIET)
