"""Data sets, the orders in which to read them, and the loader that makes batches."""

from opsmith.io.collate import default_collate_fn
from opsmith.io.datasets import Dataset, IterableDataset, Subset, TensorDataset, random_split
from opsmith.io.loader import DataLoader
from opsmith.io.samplers import BatchSampler, DistributedBatchSampler, RandomSampler, Sampler, SequenceSampler
from opsmith.io.workers import get_worker_info

__all__ = [
    "BatchSampler",
    "DataLoader",
    "Dataset",
    "DistributedBatchSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequenceSampler",
    "Subset",
    "TensorDataset",
    "default_collate_fn",
    "get_worker_info",
    "random_split",
]
