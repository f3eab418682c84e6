"""How requests are parsed and replies are encoded, and how routes declare both."""
