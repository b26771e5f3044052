---
containerd_hops:
  - "{{ {} if _containerd_settings.containerd == 'auto' else {'version': _containerd_settings.containerd} }}"
containerd_phase: all
