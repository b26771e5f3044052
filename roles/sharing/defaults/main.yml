---
sharing_node: "{{ _sharing_settings.node_name | default(inventory_hostname) }}"
sharing_rollout: ""
sharing_waived: []
sharing_under_lease: false
