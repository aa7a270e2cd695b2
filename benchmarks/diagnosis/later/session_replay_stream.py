import random

import numpy as np
import torch
from support import train_step
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


def load_day(day):
    """Return a list of sessions, each a list of [item, action] events."""
    return np.random.default_rng(day).integers(0, 200, (4000, 128, 2), dtype=np.uint8).tolist()


class Sessions(IterableDataset):
    def __init__(self, days, per_day):
        self.days, self.per_day = days, per_day

    def __iter__(self):
        worker = get_worker_info()
        for day in self.days[worker.id :: worker.num_workers]:
            sessions = load_day(day)
            for events in random.sample(sessions, self.per_day):
                yield torch.tensor(events)


if __name__ == "__main__":
    dataset = Sessions(range(8), per_day=96)
    for _batch in DataLoader(dataset, batch_size=16, num_workers=2):
        train_step(30)
