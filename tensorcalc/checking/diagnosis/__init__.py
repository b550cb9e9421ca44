"""What to say of a mismatch: its simplest example, the edit that mends it, and the special cases that hide it."""
