---
# The playbooks wrap private methods of Ansible, so a release is allowed only once the install tests run on it.
requires_ansible: ">=2.19.15,<2.23"
