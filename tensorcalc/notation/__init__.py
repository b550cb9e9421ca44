"""The index notation: its grammar, summation rule and sizes, and the way from it to the algebra."""
