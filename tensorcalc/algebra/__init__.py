"""The expression graph.

`nodes` declares it, `build` makes it, `graph` walks and rewrites it, and `terms` lays a product out flat.
Behind `build` stand `builder`, with the constructors that call one another, and the `identities` that they apply.
"""
