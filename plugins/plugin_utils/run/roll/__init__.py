"""The roll: a background process, the conductor, feeds the scheduler and lets each node start."""
