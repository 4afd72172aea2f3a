"""What every package needs: `errors`, the `limits` on a tenant's values, and the `masking` of secrets.

`digests` identify JSON `values`, `tasks` runs coroutines concurrently, and `imports` loads a heavy library
when it is first used.
"""
