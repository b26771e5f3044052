---
drain_node: "{{ _drain_settings.node_name | default(inventory_hostname) }}"
drain_boot_id: ""
drain_holder: ""
drain_defer: false
drain_rollout: ""
drain_under_lease: false
drain_wait: true
drain_time_limit: null
drain_pause_operands: true
