"""A real control plane on this machine, with a simulated node. No container runs in it."""
