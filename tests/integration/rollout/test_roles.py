from tests.lab.lab import CHECKOUT

from .support import assert_new


def test_the_roles_work_alone_as_in_the_example(make_lab):
    lab = make_lab(gpu1="current")
    result = lab.playbook(CHECKOUT / "examples/own-playbook.yml", rollout_driver="R595")
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr
    assert_new(lab, "gpu1", "595")
