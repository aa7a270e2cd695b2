"""Trains on a GPU from pinned batches, and prints each loss exactly."""

import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Noisy(Dataset):
    def __len__(self):
        return 640

    def __getitem__(self, index):
        time.sleep(0.002)
        return torch.randn(4096) + index % 2, index % 2


if __name__ == "__main__":
    torch.manual_seed(0)
    method = None if sys.argv[1] == "none" else sys.argv[1]
    model = torch.nn.Linear(4096, 2).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    workers = 2 if method else 0
    loader = DataLoader(Noisy(), 16, shuffle=True, num_workers=workers, multiprocessing_context=method, pin_memory=True)
    for _ in range(2):
        for inputs, labels in loader:
            assert inputs.is_pinned()
            outputs = torch.nn.functional.dropout(model(inputs.cuda(non_blocking=True)))
            loss = torch.nn.functional.cross_entropy(outputs, labels.cuda())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(loss.item().hex())
