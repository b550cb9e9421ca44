"""From the algebra and the sizes to a plan. `nodes.lower` is the way in."""
