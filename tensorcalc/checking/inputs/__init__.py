"""The sizes and values to check at, found from the spec alone and narrowed by the user."""
