"""Item and user profiles: merging field edits, and the limits on their size."""
