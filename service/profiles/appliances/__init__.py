"""What the appliance kinds read: cycles, and the power of plugs."""
