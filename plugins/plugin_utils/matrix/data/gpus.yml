---
# A PCI device ID that no model lists takes the generation whose block it is in. Outside every block it is unknown.
generations:
  kepler:
    modules: proprietary
    last_branch: "470"
    last_cuda: "11"
    # Includes the generations before Kepler too.
    pci_ids: [0000-133F]
    source: &architectures https://docs.nvidia.com/datacenter/tesla/drivers/
    checked: &checked 2026-11-09
  maxwell:
    modules: proprietary
    last_branch: "580"
    last_cuda: "12"
    pci_ids: [1340-15EF, 1600-1AFF]
    source: *architectures
    checked: *checked
  pascal:
    modules: proprietary
    last_branch: "580"
    last_cuda: "12"
    pci_ids: [15F0-15FF, 1B00-1D7F]
    source: *architectures
    checked: *checked
  volta:
    modules: proprietary
    last_branch: "580"
    last_cuda: "12"
    pci_ids: [1D80-1DFF]
    source: *architectures
    checked: *checked
  turing:
    pci_ids: [1E00-1FFF, 2180-21FF]
    source: &open https://github.com/NVIDIA/open-gpu-kernel-modules
    checked: &open_checked 2026-03-05
  ampere: {pci_ids: [2080-20FF, 2200-22FF, 2400-25FF], source: *open, checked: *open_checked}
  hopper: {pci_ids: [2300-233F], source: *open, checked: *open_checked}
  ada: {pci_ids: [2680-28FF], source: *open, checked: *open_checked}
  blackwell: {modules: open, pci_ids: [2900-297F, 2B80-2FFF, 3180-31FF], source: *open, checked: *open_checked}

# A model matches a name that holds it as whole words: A100 matches "NVIDIA A100-SXM4-80GB". Source and date are its
# generation's.
gpus:
  K80: {generation: kepler, pci_ids: ["102D"]}
  M60: {generation: maxwell, pci_ids: ["13F2"]}
  P4: {generation: pascal, pci_ids: ["1BB3"]}
  P40: {generation: pascal, pci_ids: ["1B38"]}
  P100: {generation: pascal, pci_ids: ["15F7", "15F8", "15F9"]}
  V100: {generation: volta, names: [V100S], pci_ids: ["1DB1", "1DB4", "1DB5", "1DB6", "1DF6"]}
  T4: {generation: turing, names: [T4G], pci_ids: ["1EB8"]}
  A2: {generation: ampere}
  A10: {generation: ampere, pci_ids: ["2236"]}
  A10G: {generation: ampere, pci_ids: ["2237"]}
  A16: {generation: ampere, pci_ids: ["25B6"]}
  A30: {generation: ampere, mig: true, pci_ids: ["20B7"]}
  A40: {generation: ampere, pci_ids: ["2235"]}
  A100: {generation: ampere, mig: true, pci_ids: ["20B0", "20B1", "20B2", "20B3", "20B5", "20F1"]}
  A800: {generation: ampere, mig: true, pci_ids: ["20BD", "20F3", "20F5", "20F6"]}
  RTX A6000: {generation: ampere, names: [A6000], pci_ids: ["2230"]}
  RTX 3090: {generation: ampere, datacenter: false, pci_ids: ["2203", "2204"]}
  L4: {generation: ada, pci_ids: ["27B8"]}
  L20: {generation: ada, pci_ids: ["26BA"]}
  L40: {generation: ada, pci_ids: ["26B5"]}
  L40S: {generation: ada, pci_ids: ["26B9"]}
  RTX 6000 Ada: {generation: ada, pci_ids: ["26B1"]}
  RTX 4090: {generation: ada, datacenter: false, pci_ids: ["2684", "2685"]}
  H20: {generation: hopper, mig: true, pci_ids: ["230E", "2329", "232C"]}
  H100: {generation: hopper, mig: true, pci_ids: ["2321", "2330", "2331", "2339"]}
  H200: {generation: hopper, mig: true, pci_ids: ["2335", "233B"]}
  H800: {generation: hopper, mig: true, pci_ids: ["2322", "2324", "233A"]}
  GH200: {generation: hopper, mig: true, grace: true, modules: open, names: [Grace Hopper], pci_ids: ["2342", "2348"]}
  B200: {generation: blackwell, mig: true, pci_ids: ["2901"]}
  B300: {generation: blackwell, mig: true, pci_ids: ["3182"]}
  GB200: {generation: blackwell, mig: true, grace: true, names: [Grace Blackwell], pci_ids: ["2941"]}
  GB300: {generation: blackwell, mig: true, grace: true, pci_ids: ["31C2"]}
  RTX PRO 6000: {generation: blackwell, mig: true, pci_ids: ["2BB1", "2BB4", "2BB5"]}
  RTX 5090: {generation: blackwell, datacenter: false, pci_ids: ["2B85", "2B87", "2B8C"]}
