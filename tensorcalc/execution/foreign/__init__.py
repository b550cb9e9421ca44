"""RENAMED: this is now libraries/."""
