import os
import tempfile

import support
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def train(rank, store):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    dataset = TensorDataset(torch.randn(896, 32), torch.randint(0, 10, (896,)))
    sampler = DistributedSampler(dataset, shuffle=True)
    loader = DataLoader(
        dataset, batch_size=32, sampler=sampler, num_workers=2, persistent_workers=True, multiprocessing_context="fork"
    )
    for _epoch in range(3):
        for _features, _labels in loader:
            support.train_step(70)
            dist.all_reduce(torch.ones(256))
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, args=(f"{folder}/store",), nprocs=2)
