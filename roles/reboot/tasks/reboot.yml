---
- name: Reboot
  ansible.builtin.reboot:
    reboot_command: /bin/systemctl reboot
    reboot_timeout: "{{ _reboot_settings.reboot_timeout }}"
    connect_timeout: 10
    # SSH answers before the driver and the runtime are up. A degraded boot is left to the checks that follow.
    test_command: timeout 300 systemctl is-system-running --wait || true
  when: reboot_check.reboot_required | default(false)
  # An unreachable host gets no rescue, so the next task turns that into a failure.
  ignore_unreachable: true
  register: reboot_result

- name: Fail if the host became unreachable
  ansible.builtin.fail:
    msg: "The host is unreachable: {{ reboot_result.msg }}"
  when: reboot_result is unreachable

- name: Add up the time spent rebooting
  ansible.builtin.set_fact:
    reboot_seconds: "{{ reboot_seconds | default(0) + reboot_result.elapsed }}"
  when: reboot_result.elapsed is defined
