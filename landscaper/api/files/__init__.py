"""Models of the formats that are files and not cluster objects.

`components` describes the OCM component versions that a blueprint can come from. `blueprint` describes
blueprint.yaml and the output of its templates, and `blueprint_test` a blueprint's tests.
"""
