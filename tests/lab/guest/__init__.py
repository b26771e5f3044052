"""The fakes that run on a lab node, where this folder is /opt/lab/guest."""
