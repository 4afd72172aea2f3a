"""The part of Spiff that Landscaper's blueprints use. Anything else is refused by name."""
