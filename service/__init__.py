"""Loadlens: meter and appliance readings in, consumer profiles out."""
