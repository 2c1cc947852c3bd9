"""Pure computation: arrays in, values out."""
