"""Which nodes may be out of service together, and in which order. Pure: no clock, no cluster and no Ansible."""
