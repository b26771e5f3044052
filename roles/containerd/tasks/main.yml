---
- name: "{{ 'Download' if containerd_phase == 'download' else 'Install, configure and pin' }} containerd"  # noqa: name[template]
  gpufleet.rollout.containerd:
    version: "{{ _containerd_step.version | default(omit) }}"
    configure: "{{ _containerd_step.configure | default(true) }}"
    source: "{{ _containerd_settings.containerd_source }}"
    checksum: "{{ _containerd_settings.containerd_checksum | default(omit) if ansible_loop.last else omit }}"
    default_runtime: "{{ _containerd_settings.default_runtime }}"
    migrate_config: "{{ (_containerd_settings.containerd_migrate_config or _containerd_step.migrate | default(false)) and ansible_loop.last }}"
    repositories:
      docker: "{{ _containerd_settings.repositories.docker | default(omit) }}"
      containerd_tarball: "{{ _containerd_settings.repositories.containerd_tarball | default(omit) }}"
      runc: "{{ _containerd_settings.repositories.runc | default(omit) }}"
    lock_timeout: "{{ _containerd_settings.lock_timeout }}"
    download_only: "{{ containerd_phase == 'download' }}"
    offline: "{{ containerd_phase == 'install' }}"
  loop: "{{ containerd_hops }}"
  loop_control:
    loop_var: _containerd_step
    label: "{{ _containerd_step.version | default('as installed') }}"
    extended: true
    break_when: containerd_result is failed
  register: containerd_result
