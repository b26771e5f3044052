---
# The playbooks wrap private methods of Ansible, so a release is allowed only once the install tests run on it.
requires_ansible: ">=2.19.0,<2.23"
