"""Run a detector over features, and audit it."""

from xdeval.harness.audit import Audit, audit_detector
from xdeval.harness.run import run_detector

__all__ = ["Audit", "audit_detector", "run_detector"]
