---
- name: Run the plan's cluster steps
  block:
    - name: Check that the cluster steps may begin
      gpufleet.rollout.run.open_cluster_steps:
        stage: "{{ _rollout_stage }}"
      delegate_to: "{{ _rollout_settings.kube_host }}"
      become: false
      register: _rollout_cluster_steps

    - name: Run the steps unless the run has stopped
      when: not _rollout_cluster_steps.stopped
      block:
        - name: Apply the steps to the GPU Operator
          ansible.builtin.include_role:
            name: gpufleet.rollout.gpu_operator
            rolespec_validate: false
          vars:
            gpu_operator_steps: "{{ _rollout_cluster_steps.steps }}"
            gpu_operator_waivers: "{{ _rollout_cluster_steps.waivers }}"
            gpu_operator_consents: "{{ _rollout_cluster_steps.consents }}"
            gpu_operator_under_lease: true

        - name: Record that the cluster steps are done
          gpufleet.rollout.run.close_cluster_steps:
            stage: "{{ _rollout_stage }}"
  rescue:
    - name: Stop the run
      gpufleet.rollout.run.stop:
