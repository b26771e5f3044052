---
- name: Check the next boot
  gpufleet.rollout.boot_check:
    driver: "{{ expected.driver }}"
  register: boot
- name: Reboot
  ansible.builtin.reboot: {connect_timeout: 2, reboot_timeout: 120}
  when: boot.reboot_required
- name: Restore the MIG layout
  gpufleet.rollout.mig_layout:
    gpus: "{{ expected.gpus }}"
- name: Refresh CDI
  gpufleet.rollout.cdi:
  when: expected.cdi
- name: Verify
  gpufleet.rollout.node_verify:
    driver: "{{ expected.driver }}"
    flavor: "{{ expected.driver_flavor }}"
    containerd: "{{ expected.containerd }}"
    toolkit: "{{ expected.toolkit }}"
    gpus: "{{ expected.gpus }}"
    extra_modules: "{{ expected.extra_modules }}"
    cdi: "{{ expected.cdi }}"
    timeout: 60
