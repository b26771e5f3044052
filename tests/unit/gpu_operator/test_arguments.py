import pytest

from ansible_collections.gpufleet.rollout.plugins.action.gpu_operator import _validated
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError


@pytest.mark.parametrize(("typed", "mode"), [("DRA", "dra"), ("device-plugin", "device_plugin")])
def test_choices_are_read_as_people_type_them(typed, mode):
    given = _validated({"mode": typed, "mig_strategy": " Mixed"})
    assert (given["mode"], given["mig_strategy"]) == (mode, "mixed")


def test_an_unknown_choice_is_refused_with_the_known_ones():
    with pytest.raises(RolloutError, match="mode must be one of: device_plugin, dra"):
        _validated({"mode": "plugin"})
