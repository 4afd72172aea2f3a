"""The web view behind `landscaper ui`. It shows what `describe` finds, and acts through `operations`.

`watched` keeps a cache of the landscape by watches. The modules in `pages` turn it into values for the Jinja
`templates`, which escape all text. The script in `static` asks `server` for the page at the browser's
address, patches it in, and asks again. The server holds that request until the page would look different.
"""
