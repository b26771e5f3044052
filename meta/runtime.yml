---
# The playbooks wrap private methods of Ansible, so a release is allowed only once the install tests run on it.
# Before 2.19.4, a worker that gets SIGTERM at the end of a play can report twice, and the next play then hangs.
requires_ansible: ">=2.19.4,<2.23"
