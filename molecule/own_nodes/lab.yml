---
nodes:
  train:
    os: ubuntu 22.04
    gpu: H100
    gpu_count: 8
    nvswitch: true
    driver: "550.127.08"
    driver_flavor: open
    toolkit: "1.16.2"
    containerd: "1.7"
    containerd_source: docker
    containerd_config: config.toml
