"""The fakes that run on a lab node, where this directory is /opt/lab/guest."""
