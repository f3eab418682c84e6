"""Fits the visit model (scoring/visit_model.py): the item embedding, its scalars and the context vectors."""
