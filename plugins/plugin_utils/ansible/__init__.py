"""Every use of Ansible's private interfaces. Run the whole test suite on each new release of ansible-core."""
