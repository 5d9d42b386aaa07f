import numpy as np

from fourfold.stats.sampling import sample_clusters


def test_a_sample_takes_all_of_a_cluster_or_none_and_each_equally_often():
    rng = np.random.default_rng(0)
    clusters = rng.permutation(np.repeat(np.arange(20), 5))
    taken = [np.bincount(clusters[sample_clusters(clusters, 52, rng)], minlength=20) for _ in range(400)]
    assert set(np.ravel(taken)) == {0, 5} and set(np.sum(taken, axis=1)) == {50}
    assert np.ptp(np.mean(taken, axis=0) / 5) < 0.15


def test_a_small_table_is_taken_whole_and_a_lone_large_cluster_is_cut():
    rng = np.random.default_rng(0)
    assert sample_clusters(np.array([1, 0, 1]), 3, rng).tolist() == [0, 1, 2]
    assert len(sample_clusters(np.zeros(9, int), 4, rng)) == 4
