"""The counterfactual network (cr.py), its layers, and the linear algebra that trains them."""
