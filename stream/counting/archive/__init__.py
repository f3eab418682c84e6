"""The archive: a bounded summary of the facts that have left the training history, as OUTCOME rows."""
