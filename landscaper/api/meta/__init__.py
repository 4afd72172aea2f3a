"""The building blocks that all kinds share.

`base` has the base classes and object references. `status`, `causes` and `selectors` add common fields.
`parsing` turns YAML data into models, and `store` keeps objects in an indexed cache.
"""
