"""Serves the engine's requests, for the controller, the webhook and the commands.

`responder` calls the engine until it has every response that it asks for. It uses `kubeconfigs` for the
credentials that templates request, and `previewer` to ask deployers. `cache` runs the engine on a command's
own copy of a landscape, with the controller's `published_settings`.
"""
