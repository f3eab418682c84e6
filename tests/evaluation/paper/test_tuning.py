from unbait.evaluation.paper.tuning import describe_setting, tune_methods


def test_each_method_gets_its_best_value_at_the_shared_rank():
    scored = []

    def compute_score(config):
        scored.append(config)
        distance = abs(config.propensity_power - 0.6) + config.unliked_negatives + abs(config.rerank - 20)
        return (config.alpha or 0) * (config.effect == "total") - distance

    tuned = tune_methods(compute_score, rank=5, has_satisfaction=True)
    assert [describe_setting(*entry) for entry in tuned.items()] == [
        *("rank=5", "rank=5", "propensity_power=0.6", "rank=5"),
        *("unliked_negatives=0.03", "rerank=20", "alpha=10.0, total effect"),
    ]
    assert {config.rank for config in scored} == {5} and len(set(scored)) == len(scored)
    assert tuned["RR"].to_training_config() == tuned["NT"]
