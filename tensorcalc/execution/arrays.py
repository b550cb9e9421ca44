from .arguments import as_array as as_array  # RENAMED
