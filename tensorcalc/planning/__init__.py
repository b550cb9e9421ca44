"""From the algebra and the sizes to a plan: a list of array steps that names no array library.

`planner` is the entry point. It has `restructure` open what is too large to form, and `nodes` then adds the steps for
each node to a `builder`. `plan` defines the steps, `cost` weighs them, and `settings` holds the thresholds.
"""
