"""Whatever ansible.cfg and the inventory say, a run works, or is refused before any change."""

import json
import stat

from .support import assert_old, hook, statuses

HOSTILE = {
    "ANSIBLE_ANY_ERRORS_FATAL": "true",
    "ANSIBLE_STRATEGY": "free",
    "ANSIBLE_TASK_TIMEOUT": "1",
    "ANSIBLE_ENABLE_TASK_DEBUGGER": "true",
    "ANSIBLE_HASH_BEHAVIOUR": "merge",
    "ANSIBLE_PRIVATE_ROLE_VARS": "true",
    "ANSIBLE_HOST_PATTERN_MISMATCH": "error",
    "ANSIBLE_INJECT_FACT_VARS": "false",
    "ANSIBLE_GATHERING": "smart",
    "ANSIBLE_BECOME": "true",
    "ANSIBLE_FORCE_HANDLERS": "true",
    "ANSIBLE_DIFF_ALWAYS": "true",
    "ANSIBLE_DISPLAY_ARGS_TO_STDOUT": "true",
    "ANSIBLE_PIPELINING": "false",
    "ANSIBLE_FORKS": "1",
}


def test_a_roll_with_a_failure_under_settings_that_would_break_it(make_lab):
    lab = make_lab(gpu1="outdated", gpu2="outdated")
    # The controller has this sudo, and the nodes have the real one.
    (lab.directory / "bin").mkdir()
    (lab.directory / "bin/sudo").write_text("#!/bin/sh\necho 'sudo ran on the controller' >&2; exit 1\n")
    (lab.directory / "bin/sudo").chmod(0o755)
    (lab.directory / "group_vars").mkdir()
    stamped = "reports-{{ now().timestamp() }}"
    everyone = {"ansible_become": True, "ansible_become_user": "root", "rollout_report_dir": stamped}
    (lab.directory / "group_vars/all.json").write_text(json.dumps(everyone))
    failing = hook(lab, "burn-in", "! { [ $(hostname) = gpu1 ] && grep -q ' 580' /proc/driver/nvidia/version; }")
    options = {"rollout_before_release": failing, "rollout_canary": False, "rollout_max_failures": 1}
    options["rollout_max_unavailable"] = 2
    env = {
        **HOSTILE,
        "ANSIBLE_BECOME_ALLOW_SAME_USER": "true",
        "PATH": f"{lab.directory}/bin:{lab.environment()['PATH']}",
    }
    result = lab.run(*lab.playbook_command("upgrade", **options), env=env, cwd=lab.directory, umask=0o077)
    (report,) = lab.directory.glob("reports-*/report.json")
    assert statuses(json.loads(report.read_text())) == {"gpu1": "rolled_back", "gpu2": "done"}, result.stdout[-6000:]
    assert {stat.S_IMODE(path.stat().st_mode) for path in report.parent.iterdir()} == {0o600}
    assert_old(lab, "gpu1")
