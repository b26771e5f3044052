"""The roll: a background process, the dispatcher, feeds the scheduler and lets each node start."""
