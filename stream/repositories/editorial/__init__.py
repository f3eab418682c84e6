"""Editors' overrides (pins, boosts, visibility, feed rules, headlines) and their audit trail."""
