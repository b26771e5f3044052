"""Plans the GPU Operator, GPU sharing, DRA and monitoring."""
