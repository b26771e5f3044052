---
# For rollout_after_drain: upgrades a kubelet that comes from the Kubernetes project's packages.
# Upgrade the control plane first, and point the node's repository at the minor version that you name here.
- name: Upgrade the kubelet
  when: rollout_run.playbook == 'upgrade'
  vars:
    # Set it here, so that an approved plan covers it.
    kubelet_upgrade_version: "1.34.3"
    kubelet_upgrade_packages: >-
      {{ ['kubelet', 'kubeadm', 'kubectl'] | intersect(kubelet_upgrade_installed.stdout_lines) | sort }}
  block:
    - name: Ask the API server for its version
      gpufleet.rollout.cluster_info:
        gather: [addons]
        kubeconfig: "{{ rollout_run.kubeconfig or omit }}"
        context: "{{ rollout_run.kube_context or omit }}"
      delegate_to: "{{ rollout_run.kube_host }}"
      become: false
      register: kubelet_upgrade_cluster

    - name: Find the package manager
      ansible.builtin.setup:
        gather_subset: ["!all", "!min", pkg_mgr]

    - name: List the installed packages
      ansible.builtin.command: >-
        {{ "dpkg-query --show --showformat='${Package}\n'" if ansible_facts.pkg_mgr == 'apt'
           else "rpm --query --all --queryformat='%{NAME}\n'" }}
      register: kubelet_upgrade_installed
      changed_when: false

    - name: Refuse a kubelet that is not from a package, or that would be newer than the API server
      ansible.builtin.assert:
        that:
          - "'kubelet' in kubelet_upgrade_packages"
          - kubelet_upgrade_version.split('.')[1] | int <= kubelet_upgrade_cluster.cluster.kubernetes.split('.')[1] | int
        fail_msg: >-
          The API server is at {{ kubelet_upgrade_cluster.cluster.kubernetes }}, kubelet_upgrade_version is
          {{ kubelet_upgrade_version }}, and the node has the packages {{ kubelet_upgrade_packages }}.
        quiet: true

    - name: Install and hold the packages with apt
      ansible.builtin.shell: |
        set -e
        apt-get update
        apt-get install --yes --allow-change-held-packages -oDPkg::Lock::Timeout=600 -oDpkg::Options::=--force-confold \
          {{ kubelet_upgrade_packages | product([kubelet_upgrade_version ~ '-*']) | map('join', '=') | map('quote') | join(' ') }}
        apt-mark hold {{ kubelet_upgrade_packages | join(' ') }}
      environment: {DEBIAN_FRONTEND: noninteractive}
      when: ansible_facts.pkg_mgr == 'apt'
      changed_when: true

    # The project's repository file excludes its own packages, which is what holds them.
    - name: Install the packages with dnf # noqa: command-instead-of-module
      ansible.builtin.command: >-
        dnf --assumeyes --refresh --disableexcludes=all install
        {{ kubelet_upgrade_packages | product([kubelet_upgrade_version]) | map('join', '-') | map('quote') | join(' ') }}
      when: ansible_facts.pkg_mgr != 'apt'
      changed_when: true

    - name: Have kubeadm update the kubelet's config
      ansible.builtin.command: kubeadm upgrade node
      when: "'kubeadm' in kubelet_upgrade_packages"
      changed_when: true

    - name: Restart the kubelet
      ansible.builtin.systemd_service:
        name: kubelet
        state: restarted
        daemon_reload: true
