"""Loadlens: meter and appliance readings in, consumer profiles out."""

__version__ = "0.1.0"
