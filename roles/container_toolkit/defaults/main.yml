---
container_toolkit_target:
  version: "{{ _container_toolkit_settings.toolkit }}"
container_toolkit_phase: all
