# Publishes the images, the chart and the wheel of a tag such as v0.4.0.
#
# The repository needs the variable IMAGE (such as registry.example.com/team/landscaper), the secrets
# REGISTRY_USER and REGISTRY_PASSWORD, and the environment `release` as a trusted publisher of the package.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  IMAGE: ${{ vars.IMAGE }}

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.read.outputs.version }}
    steps:
    - uses: actions/checkout@v4
    - id: read
      name: Check that the tag is the version of the package
      run: |
        version=$(python3 -c 'import landscaper; print(landscaper.__version__)')
        test "v$version" = "$GITHUB_REF_NAME"
        echo "version=$version" >> "$GITHUB_OUTPUT"

  images-and-chart:
    needs: version
    runs-on: ubuntu-24.04
    env:
      VERSION: ${{ needs.version.outputs.version }}
    steps:
    - uses: actions/checkout@v4
    - name: Log in
      env:
        REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
        REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      run: |
        docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
        helm registry login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
    - name: Build and push the images
      run: |
        docker build --file deploy/Dockerfile --tag "$IMAGE:$VERSION" .
        for target in core manifest helm terraform; do
          docker build --file deploy/Dockerfile --target "$target" --tag "$IMAGE:$VERSION-$target" .
        done
        docker push --all-tags "$IMAGE"
    - name: Push the chart, with these images as its default
      run: |
        sed --in-place -e "s|^image: .*|image: $IMAGE:$VERSION|" deploy/chart/values.yaml
        helm package deploy/chart --version "$VERSION" --app-version "$VERSION"
        helm push "landscaper-$VERSION.tgz" "oci://${IMAGE%/*}/charts"

  wheel:
    needs: images-and-chart
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: read
      id-token: write
    steps:
    - uses: actions/checkout@v4
    - run: pipx run build
    - uses: pypa/gh-action-pypi-publish@release/v1
