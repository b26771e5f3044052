---
# For rollout_after_drain: installs the distribution's security updates, a new kernel among them.
# The run then reboots the node once, if that or anything else calls for it.
- name: Install the security updates
  when: rollout_run.playbook == 'upgrade'
  vars:
    # The run upgrades these itself, or they are upgraded with Kubernetes.
    security_updates_except: ["*nvidia*", libnvcuvid*, libnvoptix*, cuda*, libcuda*, containerd*, runc, kube*, cri-tools]
  block:
    - name: Find the package manager
      ansible.builtin.setup:
        gather_subset: ["!all", "!min", pkg_mgr]

    - name: Update with apt
      when: ansible_facts.pkg_mgr == 'apt'
      environment: {DEBIAN_FRONTEND: noninteractive, LC_ALL: C}
      block:
        # The apt module is not used, because it treats an unreadable repository as one without updates.
        - name: Refresh the package lists # noqa: command-instead-of-module
          ansible.builtin.command: apt-get update --error-on=any
          register: security_updates_lists
          until: security_updates_lists is succeeded
          changed_when: false

        - name: Find the updates in the security suites # noqa: command-instead-of-module
          ansible.builtin.command: apt-get --simulate --target-release /-security$/ dist-upgrade
          register: security_updates_offered
          changed_when: false

        - name: Install the security updates, and keep the existing config files # noqa: command-instead-of-module
          vars:
            security_updates_wanted: >-
              {{ security_updates_offered.stdout
                 | regex_findall('(?m)^Inst (\S+) \[\S+\] \((\S+) [^)]*-security') | map('join', '=')
                 | reject('match', '(' ~ security_updates_except | join('|') | replace('*', '.*') ~ ')(:.*)?=') }}
          ansible.builtin.command:
            argv: >-
              {{ ['apt-get', 'install', '--yes', '--only-upgrade', '--no-remove', '--target-release=/-security$/',
                  '-oDPkg::Lock::Timeout=600', '-oDpkg::Options::=--force-confold'] + security_updates_wanted }}
          when: security_updates_wanted != []
          changed_when: true

    - name: Update with dnf # noqa: command-instead-of-module
      ansible.builtin.command: >-
        dnf --assumeyes --refresh --setopt=*.skip_if_unavailable=false upgrade --security
        --exclude={{ security_updates_except | join(',') }}
      environment: {LC_ALL: C}
      when: ansible_facts.pkg_mgr != 'apt'
      register: security_updates_dnf
      changed_when: "'Nothing to do' not in security_updates_dnf.stdout"
