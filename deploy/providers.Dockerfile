# Adds Terraform providers to an image, for a cluster that cannot reach their registries.
# The build's context is a folder in which `tofu providers mirror providers` has run.
ARG IMAGE
FROM $IMAGE
COPY providers /usr/share/terraform/plugins
