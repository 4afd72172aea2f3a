"""The one judge of health. It serves the wait in a job and the time after it alike.

`item.ItemJudge` judges an object in a cluster. It asks, in this order, the item's own `checks`, the
operator's rules, and `judge`. `judge` is pure: it has `builtin` for the kinds of Kubernetes itself, and
`conventions` for all others, which `rules` corrects for the kinds that need it.

The safety rule is that silence never hangs an install: an object is awaited only if somebody is known to
report on it. A verdict on any other is "excused".
"""
