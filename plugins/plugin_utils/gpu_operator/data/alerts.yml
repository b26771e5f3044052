---
# Queries are written as in dashboards.yml. `any_of` fires where the query has one of these values.
- alert: GpuHardwareXid
  query: max by (gpu_node, gpu) (<<DCGM_FI_DEV_XID_ERRORS>>)
  # Uncorrectable memory errors (48, 95), failed row remapping (64), NVLink (74), off the bus (79), firmware (119, 120).
  any_of: [48, 64, 74, 79, 95, 119, 120]
  for: 1m
  severity: critical
  summary: GPU {{ $labels.gpu }} of {{ $labels.gpu_node }} reports XID {{ $value }}.
  description: Drain the node, then reset the GPU or reboot. If the error returns, have the GPU checked.
- alert: GpuRowRemapFailed
  query: max by (gpu_node, gpu) (<<DCGM_FI_DEV_ROW_REMAP_FAILURE>>) > 0
  for: 1m
  severity: critical
  summary: GPU {{ $labels.gpu }} of {{ $labels.gpu_node }} could not remap a bad memory row.
  description: Drain the node and have the GPU replaced.
- alert: GpuUncorrectableMemoryErrors
  query: max by (gpu_node, gpu) (<<increase(DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS[1h])>>) > 0
  for: 1m
  severity: warning
  summary: GPU {{ $labels.gpu }} of {{ $labels.gpu_node }} remapped memory after an uncorrectable error.
  description: The remapping takes effect at the next reset of the GPU.
- alert: GpuTooHot
  query: max by (gpu_node, gpu) (<<DCGM_FI_DEV_GPU_TEMP>>) > 87
  for: 10m
  severity: warning
  summary: GPU {{ $labels.gpu }} of {{ $labels.gpu_node }} is at {{ $value }} C.
  description: It is near the point at which it slows down. Check the cooling.
- alert: GpuPcieReplays
  query: max by (gpu_node, gpu) (<<rate(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[10m])>>) > 1
  for: 15m
  severity: warning
  summary: The PCIe link of GPU {{ $labels.gpu }} of {{ $labels.gpu_node }} keeps sending packets again.
  description: Check the card's seating and its riser.
- alert: GpuMissing
  query: >-
    count by (gpu_node) (max by (gpu_node, gpu) (<<DCGM_FI_DEV_GPU_TEMP>>))
    < count by (gpu_node) (max by (gpu_node, gpu) (<<max_over_time(DCGM_FI_DEV_GPU_TEMP[6h])>>))
  for: 10m
  severity: critical
  summary: Fewer GPUs report from {{ $labels.gpu_node }} than in the last six hours.
  description: See nvidia-smi and the kernel log on the node.
