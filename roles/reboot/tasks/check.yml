---
- name: Check that the next boot has the right kernel and driver
  gpufleet.rollout.boot_check:
    driver: "{{ reboot_into.driver | default(omit, true) }}"
    flavor: "{{ reboot_into.driver_flavor | default(omit, true) }}"
    kernel: "{{ reboot_into.kernel | default(omit, true) }}"
    reboot_for: "{{ reboot_for }}"
    operator_driver: "{{ reboot_operator_driver }}"
  register: reboot_check
  failed_when: reboot_check is failed and not ('boot' in reboot_waived and 'reboot_required' in reboot_check)
