import numpy as np

from unbait.scoring.ranking.posterior import UNTRAINED_MODEL
from unbait.scoring.retrieval.personal_vectors import PersonalVectors
from unbait.scoring.visit_model import EMBEDDING_SIZE

TOPICS = np.eye(EMBEDDING_SIZE, dtype=np.float32)


def store_topics(vectors, rows, topics):
    vectors.update_rows(np.asarray(rows), None, TOPICS[topics])


def get_centroids(vectors, row_count):
    partition = vectors.get_partition()
    return partition.centroids[1][partition.get_cells(row_count)]


def test_new_topic_gets_its_own_cell_and_cleared_row_is_average():
    vectors = PersonalVectors(UNTRAINED_MODEL)
    store_topics(vectors, range(500), np.arange(500) % 5)
    vectors.get_partition()
    store_topics(vectors, [3, 500], [9, 9])
    vectors.clear_rows(np.array([7]))
    assert np.allclose(get_centroids(vectors, 502), vectors.embeddings[:502], atol=1e-5)
    assert vectors.embeddings[[3, 7, 501]].sum(axis=1).tolist() == [1, 0, 0]


def test_partition_is_renewed_once_the_rows_have_quadrupled():
    vectors = PersonalVectors(UNTRAINED_MODEL)
    store_topics(vectors, range(100), 0)
    partition = vectors.get_partition()
    store_topics(vectors, range(100, 399), 1)
    assert vectors.renew_partition() is vectors
    store_topics(vectors, [399], 1)
    assert vectors.renew_partition().get_partition() is not partition is vectors.get_partition()
