"""Implements Spiff, the YAML template language, and refuses by name what it leaves out.

`rendering` is the entry point. `syntax` parses expressions, and `documents` evaluates a document's fields on
demand. `evaluation` computes each expression with `references`, `lambdas`, `operators` and the functions in
`functions`, `strings` and `networks`. `values` has what all of them share.

Spiff merges a template with stubs, which are documents whose values replace the template's. Here the only
stub is what the previous run has marked with `&state`.
"""
