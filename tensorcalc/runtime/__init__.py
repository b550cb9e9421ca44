"""The functions that generated code calls, for every array library. This layer imports no other.

A function that serves several libraries takes the library's module as its first argument, `xp`.

An exported module holds copies of the functions that it calls, made by `execution/export/copying.py`. Each copy is for
one library: it loses the parameter `xp`, and the branches of the other libraries. So write such a branch as
`if xp.__name__ == "torch":`, directly in the body of a function and with no `else`, and read no module-level constant.
"""
