"""Works out what a change would do, and changes nothing.

`simulation` runs the engine's Planner on the `live_objects` and the deployers' previews. `reviews` binds a
person's confirmation to the plan that was shown.
"""
