"""The API as pydantic models. The CRDs and the field reference are generated from them.

From the lowest layer to the highest:

- `names` holds labels, annotations and the rules that derive object names.
- `meta` holds what all kinds share, such as metadata, conditions, causes and approvals.
- `builtin` and `kinds` hold Kubernetes' own kinds and Landscaper's custom resources.
- `files` holds the formats that are not cluster objects, such as blueprint.yaml.
- `crds` derives the CRDs from the kinds, and evaluates their CEL rules without a cluster.

Fields and names are stored in clusters, so they may be added but never renamed or removed. A field's
docstring becomes its description in `kubectl explain`, where it has to make sense by itself.
"""
