"""Decides what to do next. Values in, values out: nothing here does I/O.

`steps.next_step` reads a `View` of the landscape and returns the writes to make. Where it needs the content
of a Secret or a rendered template, it raises `Need`; the caller answers and asks again.

A run goes: gather inputs, wait for predecessors, render, store a snapshot, record the run in status, bring
items and children to the snapshot, prune, publish exports. The safety rule: every write follows from stored
state alone, so a process may die between any two.
"""
