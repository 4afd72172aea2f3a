"""A real control plane on this machine, for `landscaper up` and for tests. No container runs in it.

`tools` fetches the programs. `control_plane` starts etcd, the API server, the controller manager and a
simulated `node`. `components` then starts Landscaper's processes, each with the rights that the chart gives
it. Everything listens on loopback only, and no process outlives its parent.
"""
