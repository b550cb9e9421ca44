"""RENAMED: this is now codegen/."""
