"""Fetches Helm charts and their dependencies.

`fetch` gets one chart from a registry, a chart repository or a component, with the `credentials` of a
Context. For a repository it finds the chart in the `index`. `downloads` lets all jobs share an index or an
archive until it changes. `dependencies` adds what the chart's `metadata` asks for and its charts/ lacks.
"""
