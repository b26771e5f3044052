---
- name: "{{ 'Download' if container_toolkit_phase == 'download' else 'Install and pin' }} the toolkit"  # noqa: name[template]
  gpufleet.rollout.container_toolkit:
    version: "{{ container_toolkit_target.version }}"
    repository: "{{ _container_toolkit_settings.repositories.toolkit | default(omit) }}"
    lock_timeout: "{{ _container_toolkit_settings.lock_timeout }}"
    download_only: "{{ container_toolkit_phase == 'download' }}"
    offline: "{{ container_toolkit_phase == 'install' }}"
  register: container_toolkit_result
