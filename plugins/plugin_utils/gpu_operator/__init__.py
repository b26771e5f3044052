"""The GPU stack on the cluster: Operator, sharing, DRA and monitoring."""
