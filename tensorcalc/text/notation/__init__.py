"""Reads the text of a spec, and words the advice for text that is written as other languages would have it."""
