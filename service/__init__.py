"""What wires the parts together: settings, commands, HTTP and the daemon's processes."""
