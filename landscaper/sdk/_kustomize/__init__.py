"""The parts of `landscaper.sdk.kustomize`.

`scan` finds the objects of a folder that has no kustomization. `confinement` keeps a build inside its source.
`ciphertext` decrypts or refuses what is still encrypted in the result.
"""
