"""From the algebra to numbers: plan, source, run."""
