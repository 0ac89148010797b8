"""Fits that resist gross errors."""
