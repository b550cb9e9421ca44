"""What to say of a mismatch.

`examples` finds its simplest example, and the special cases that hide it. `repair` searches the `edits` of a refuted
claim for one that corrects it, `outputs` says what is wrong with the array from a user's function, and both use
`factors` to recognise a missing constant or size. `typos` notes what is legal but probably not meant.
"""
