"""The expression graph: indices, nodes, simplifying constructors and one traversal."""
