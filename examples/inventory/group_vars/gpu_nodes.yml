---
ansible_user: ops  # needs sudo
ansible_pipelining: true

# rollout_kube_context: production  # unset: the current one
rollout_driver: R580
rollout_containerd: "2.3"  # quoted: YAML reads 2.10 as 2.1
rollout_containerd_source: docker  # stock Debian and Ubuntu offer no supported upgrade path to 2.3

rollout_max_unavailable: 10%
rollout_soak: 15m
