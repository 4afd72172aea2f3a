"""Turns a Fleet into Installations, and moves them wave by wave.

`sharing` stores what all members get as a snapshot, `members` says what each should be, and `waves` says who
may move now. Progress is read from the members, so a restart cannot exceed maxUnavailable.
"""
