"""The sizes and values to check at, found from the spec alone and within what the user gives.

`sampler` draws them: their `sizes` first, then each input from one of the `kinds` of values, which `integers` chooses
for lookups and masks. `constraints` holds what the user has fixed, and `search` draws from the user's strategies.
"""
