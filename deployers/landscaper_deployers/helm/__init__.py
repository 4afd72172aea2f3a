"""The Helm deployer. It renders a chart with `helm template`, and manages the objects and hooks itself.

A job fetches and renders the chart, stores the result, runs the pre-hooks, applies the objects, and runs the
post-hooks. It creates no Helm release. Drift repair and the uninstall use the stored result, and never render
again.
"""
