"""Works out which files of a Source or a blueprint an item reads.

`query_of` keeps what matters of an item's spec. `paths_read` follows that through one revision, as the item's
tool would, and returns patterns. There is a module for each tool, and `search` holds what they share.

The rules for every tool:

- The deployer gets only the files at these patterns, and must give what it would give with all files. So the
  patterns also name the absent files that would matter. Where in doubt, they take more.
- The patterns cover all that was looked at to find them. So two revisions with the same files at the patterns
  have the same patterns, and a commit costs only a digest.
- Bad content raises nothing here, because the deployer has the better message.
- The patterns are stored readable, so they hold no text of a value that may be secret.
"""

from landscaper.engine.reads.queries import FileQuery, paths_read, query_of

__all__ = ["FileQuery", "paths_read", "query_of"]
