import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from tests.support.synthetic_logs import build_ranker, compute_scores, make_clickbait_site, make_visit_facts
from unbait.evaluation.paper.retrieval import TopKRetriever, find_top_k_indices
from unbait.models.training.context import TrainingContext
from unbait.models.training.pipeline import TrainingOptions, train_model
from unbait.scoring.facts import CLICK
from unbait.scoring.outcomes import join_outcomes


def fit_network(clicks_only=False, alpha=0.7):
    fields, *outcomes = make_clickbait_site(item_count=40, exposure_count=3000)
    facts = make_visit_facts(*outcomes)
    context = TrainingContext(
        join_outcomes(facts[facts["kind"] == CLICK] if clicks_only else facts),
        fields,
        {},
        TrainingOptions("cpu"),
    )
    network = context.create_network(alpha)
    network.set_examples(context.build_examples(slice(None)))
    before = network.compute_loss()
    network.fit(4)
    assert network.compute_loss() < before
    return network


@pytest.mark.parametrize("clicks_only", [False, True])
def test_derivatives_equal_autograd_of_joint_loss(clicks_only):
    network = fit_network(clicks_only)
    for branch in (network.item_branch, network.exposure_branch):
        gradient, _ = network.compute_derivatives(branch)
        branch.personal_logits.requires_grad_()
        (expected,) = torch.autograd.grad(
            network.compute_loss() * network.exposures.sum(), branch.personal_logits
        )
        rows_per_pair = 2 if clicks_only else 1
        assert torch.allclose(gradient * rows_per_pair, expected, atol=1e-4)


def test_gate_is_constant_without_alpha():
    network = fit_network(alpha=None)
    assert not network.compute_logits(network.exposure_branch).any()


def test_each_epoch_resamples_negatives_and_keeps_clicks():
    network = fit_network(clicks_only=True)
    before = network.item_branch.items.index
    network.fit(1)
    is_unchanged = (network.item_branch.items.index == before).float()
    assert is_unchanged[::2].all() and is_unchanged[1::2].mean() < 0.1


def test_retriever_score_is_total_indirect_effect():
    network = fit_network()
    is_user = network.item_branch.users.index == 1
    items = network.item_branch.items.index[is_user]
    natural, total = (
        TopKRetriever(network, e).compute_scores(torch.tensor([1]))[0].numpy() for e in ("natural", "total")
    )
    c_u = network.compute_logits(network.item_branch)[is_user].numpy() - natural[items]
    assert np.ptp(c_u) < 1e-4 and natural.mean() == pytest.approx(0, abs=1e-5)
    gate_value = network.compute_logits(network.exposure_branch)[is_user].sigmoid().numpy()
    assert total[items] == pytest.approx(natural[items] * gate_value, abs=1e-5)


@pytest.mark.parametrize("width", [7, 160, 1003])
def test_pruned_top_k_equals_exact_top_k(width):
    scores = torch.randn(50, width, generator=torch.Generator().manual_seed(0))
    scores[0, -1] = 9
    assert torch.equal(find_top_k_indices(scores, 5), scores.topk(5).indices)


def test_retrieval_excludes_known_items():
    retriever, users = TopKRetriever(fit_network(), "total"), np.array([2, 1])
    best = retriever.retrieve_top_k(users, 4)
    known = csr_array((np.ones(2), (users, best[:, 0])), shape=(3, 40))
    assert np.array_equal(retriever.retrieve_top_k(users, 3, known), best[:, 1:])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("clicks_only", [False, True])
def test_gpu_and_cpu_scores_agree(clicks_only):
    fields, item, user, clicked, satisfied = make_clickbait_site()
    clicked |= (item % 4 > 1) & (user % 2 == 0) & (np.arange(len(item)) % 5 == 0)  # A personal preference.
    facts = make_visit_facts(item, user, clicked, satisfied)
    facts = facts[facts["kind"] == CLICK] if clicks_only else facts
    results = {}
    for device in ("cpu", "auto"):
        outcome = train_model(facts, fields, {}, TrainingOptions(device), None)
        ranker, user_vectors = build_ranker(facts, outcome.model, 204), outcome.model.users.values
        results[outcome.report["device"]] = np.array(
            [compute_scores(ranker, range(204), user_vector) for user_vector in user_vectors]
        )
    assert results["cuda"] == pytest.approx(results["cpu"], rel=0.01)


@pytest.mark.parametrize("clicks_only", [False, True])
def test_training_is_deterministic_on_default_device(clicks_only):
    fields, *outcomes = make_clickbait_site()
    facts = make_visit_facts(*outcomes)
    facts = facts[facts["kind"] == CLICK] if clicks_only else facts
    first, second = (train_model(facts, fields, {}, TrainingOptions(), None).model for _ in range(2))
    assert np.array_equal(first.items.values, second.items.values)
    assert np.array_equal(first.users.values, second.users.values)
