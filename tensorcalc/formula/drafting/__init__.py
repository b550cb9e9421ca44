"""The search for short formulas. It works on the graph; `writing` then turns its result, a `Draft`, into syntax.

`helpers` decides what gets a line of its own. For each line, `shortening` tries several forms and keeps the shortest.
A form is made in three steps: `expansion` multiplies out and applies the `rewrites`, `patterns` puts back the user's
`names`, and `factoring` takes out what the terms share.
"""

from .draft import Draft
from .helpers import drafts
from .names import Definitions

__all__ = ["Definitions", "Draft", "drafts"]
