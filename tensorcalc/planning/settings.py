"""The thresholds that steer a plan."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """None of these changes what a plan computes. Tests lower them, so that small cases run as large ones do."""


DEFAULTS = Settings()
