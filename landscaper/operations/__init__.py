"""The application behind the commands and the web view. It parses no options and prints nothing.

`lookup` finds the objects that a user names, `files` reads local files, and `actions` has the operations that
are one write, such as an approval. Each other module or folder is named for its operation. An operation
returns its result, reports steps and asks questions through a `Console`, and logs its warnings.

Operations write Landscaper's objects, and leave the deploying to the controller and the deployers.
"""
