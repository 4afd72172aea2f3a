"""The web view. It shows what `describe` finds, and acts through `operations`.

`watched` keeps one cache of the landscape by watches, and `visible` limits it to a person's rights. The
modules in `pages` turn that into values for the Jinja `templates`, which escape all text. The script in
`static` asks `site` for the page at the browser's address, patches it in, and asks again. That request is
held until the page would look different. `server` serves one person on loopback, and `team` serves many, with
sign-in.
"""
