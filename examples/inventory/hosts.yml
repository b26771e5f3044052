---
# Copy this directory, put in your hosts, and run: ansible-playbook -i inventory gpufleet.rollout.audit
gpu_nodes:
  children:
    training:
      hosts:
        train-[01:16].example.com:
    inference:
      hosts:
        infer-[01:08].example.com:
