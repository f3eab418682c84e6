"""The evaluation protocol and the baselines of the counterfactual recommendation (CR) paper."""
