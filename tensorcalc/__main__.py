"""`python -m tensorcalc`."""

from .cli import main

raise SystemExit(main())
