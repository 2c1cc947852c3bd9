"""Load shapes, routines, groups and forecasts of homes."""
