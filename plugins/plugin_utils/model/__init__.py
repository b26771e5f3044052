"""The documents that the controller stores: the snapshot, the plan and the report."""
