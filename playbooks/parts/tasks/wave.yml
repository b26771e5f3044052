---
- name: Hold at the canaries
  when: _rollout_settings.soak > 0 or _rollout_settings.confirm
  block:
    - name: Watch the canaries
      gpufleet.rollout.run_step:
        step: soak
      delegate_to: "{{ _rollout_settings.kube_host }}"
      become: false
      run_once: true
      register: _rollout_soak

    - name: Ask whether to go on
      ansible.builtin.pause:
        prompt: "The canaries are done: {{ _rollout_soak.canaries }}. Go on with the rest? (yes/no)"
      when: _rollout_soak.ask | default(false)
      register: _rollout_asked

- name: Check the budgets and admit the wave
  gpufleet.rollout.run_step:
    step: admit
    answer: "{{ _rollout_asked.user_input | default(omit) }}"
  delegate_to: "{{ _rollout_settings.kube_host }}"
  become: false
  run_once: true
  register: _rollout_gate

- name: Start no more nodes
  ansible.builtin.meta: end_play
  when: _rollout_gate.stopped

- name: Roll the admitted nodes
  ansible.builtin.include_tasks: node.yml
  when: inventory_hostname in _rollout_gate.admitted

- name: Go on with the nodes that had to wait for room
  ansible.builtin.include_tasks: wave.yml
  when: inventory_hostname in _rollout_gate.waiting
