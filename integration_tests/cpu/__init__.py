"""The special paths of the CPU back end, at every vector width that this machine can run."""
