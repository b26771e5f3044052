---
all:
  vars:
    rollout_operator_options:
      chart: "{{ lookup('ansible.builtin.env', 'KUBECONFIG') | dirname }}/charts"
sliced:
  hosts: {gpu1: {}}
  vars:
    rollout_sharing: {mode: time_slicing, replicas: 4}
partitioned:
  hosts: {gpu2: {}}
  vars:
    rollout_sharing:
      mode: mig
      layout:
        - gpus: [0]
          instances: {1g.10gb: 3, 4g.40gb: 1}
