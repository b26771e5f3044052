---
# In a query, <<...>> is read under both spellings of the exporter's host label, and gains the labels gpu_node and,
# where the query uses it, gpu_driver. Its one metric has the name and unit from before exporter 4.9.0; the new one is
# read beside it, in that unit. A GPU can have both, and under MIG a reading for each instance, hence `max by`.
health:
  title: GPU health
  panels:
    - title: GPUs reporting
      type: stat
      query: count(max by (gpu_node, gpu) (<<DCGM_FI_DEV_GPU_TEMP>>))
    - title: Hottest GPU
      type: stat
      unit: celsius
      query: max(<<DCGM_FI_DEV_GPU_TEMP>>)
    - title: GPUs that failed to remap memory
      type: stat
      query: sum(max by (gpu_node, gpu) (<<DCGM_FI_DEV_ROW_REMAP_FAILURE>>))
    - title: GPUs by driver
      legend: "{{gpu_driver}}"
      query: count by (gpu_driver) (max by (gpu_node, gpu, gpu_driver) (<<DCGM_FI_DEV_GPU_TEMP>>))
    - title: Last XID error
      query: max by (gpu_node, gpu) (<<DCGM_FI_DEV_XID_ERRORS>>) > 0
    - title: GPU temperature
      unit: celsius
      query: max by (gpu_node, gpu) (<<DCGM_FI_DEV_GPU_TEMP>>)
    - title: Memory temperature
      unit: celsius
      query: max by (gpu_node, gpu) (<<DCGM_FI_DEV_MEMORY_TEMP>>)
    - title: Rows remapped after uncorrectable errors
      query: max by (gpu_node, gpu) (<<DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS>>)
    - title: Rows remapped after correctable errors
      query: max by (gpu_node, gpu) (<<DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS>>)
    - title: PCIe replays per second
      query: max by (gpu_node, gpu) (<<rate(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[5m])>>)
    - title: SM clock
      unit: rotmhz
      query: max by (gpu_node, gpu) (<<DCGM_FI_DEV_SM_CLOCK>>)
load:
  title: GPU load
  panels:
    - title: Mean utilisation of whole GPUs
      type: stat
      unit: percent
      query: avg(max by (gpu_node, gpu) (<<DCGM_FI_DEV_GPU_UTIL>>))
    - title: Idle whole GPUs
      type: stat
      query: sum(max by (gpu_node, gpu) (<<max_over_time(DCGM_FI_DEV_GPU_UTIL[15m])>>) < bool 1)
    - title: Total power
      type: stat
      unit: watt
      query: sum(max by (gpu_node, gpu) (<<DCGM_FI_DEV_POWER_USAGE>>))
    - title: Utilisation
      unit: percent
      query: max by (gpu_node, gpu) (<<DCGM_FI_DEV_GPU_UTIL>>)
    - title: Memory used
      unit: mbytes
      query: sum by (gpu_node, gpu) (max by (gpu_node, gpu, GPU_I_ID) (<<DCGM_FI_DEV_FB_USED>>))
    - title: Tensor cores active
      unit: percentunit
      query: avg by (gpu_node, gpu) (max by (gpu_node, gpu, GPU_I_ID) (<<DCGM_FI_PROF_PIPE_TENSOR_ACTIVE>>))
    - title: Memory interface active
      unit: percentunit
      query: avg by (gpu_node, gpu) (max by (gpu_node, gpu, GPU_I_ID) (<<DCGM_FI_PROF_DRAM_ACTIVE>>))
    - title: Power
      unit: watt
      query: max by (gpu_node, gpu) (<<DCGM_FI_DEV_POWER_USAGE>>)
    - title: PCIe traffic
      unit: Bps
      query: >-
        max by (gpu_node, gpu) (<<DCGM_FI_PROF_PCIE_RX_BYTES>>) + max by (gpu_node, gpu)
        (<<DCGM_FI_PROF_PCIE_TX_BYTES>>)
mig:
  title: GPU MIG
  selector: GPU_I_ID!=""
  legend: "{{gpu_node}} GPU {{gpu}} instance {{GPU_I_ID}} ({{GPU_I_PROFILE}})"
  panels:
    - title: Partitioned GPUs
      type: stat
      query: count(max by (gpu_node, gpu) (<<DCGM_FI_DEV_FB_FREE>>))
    - title: Instances
      type: stat
      query: count(max by (gpu_node, gpu, GPU_I_ID) (<<DCGM_FI_DEV_FB_FREE>>))
    - title: Idle instances
      type: stat
      query: >-
        sum(max by (gpu_node, gpu, GPU_I_ID) (<<max_over_time(DCGM_FI_PROF_GR_ENGINE_ACTIVE[15m])>>) < bool 0.01)
    - title: Instances by profile
      legend: "{{GPU_I_PROFILE}}"
      query: count by (GPU_I_PROFILE) (max by (gpu_node, gpu, GPU_I_ID, GPU_I_PROFILE) (<<DCGM_FI_DEV_FB_FREE>>))
    - title: Compute engines active
      unit: percentunit
      query: max by (gpu_node, gpu, GPU_I_ID, GPU_I_PROFILE) (<<DCGM_FI_PROF_GR_ENGINE_ACTIVE>>)
    - title: Memory used
      unit: mbytes
      query: max by (gpu_node, gpu, GPU_I_ID, GPU_I_PROFILE) (<<DCGM_FI_DEV_FB_USED>>)
    - title: Tensor cores active
      unit: percentunit
      query: max by (gpu_node, gpu, GPU_I_ID, GPU_I_PROFILE) (<<DCGM_FI_PROF_PIPE_TENSOR_ACTIVE>>)
