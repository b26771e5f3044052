import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.packaged import docker_repository
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.names import driver_repository
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.toolkit import toolkit_repository

SLES = {"id": "sles", "version": "15.6", "codename": "", "name": "SLES 15 SP6", "family": "other", "arch": "x86_64"}


@pytest.mark.parametrize("repository", [docker_repository, driver_repository, toolkit_repository])
def test_another_family_does_not_get_the_repositories_of_a_known_one(repository):
    with pytest.raises(RolloutError, match="SLES 15 SP6 is not supported"):
        repository(SLES, {"manage": False})
