"""Takes a landscape to another cluster or a folder.

A move pauses the source, copies what the destination lacks, empties the source, and resumes the destination.
So at most one side is ever active, and each step can be repeated.
"""
