"""Configurations of the simulator. Each supplies a catalogue, a visitor model and a traffic schedule."""
