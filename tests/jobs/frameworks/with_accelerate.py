import time

import accelerate
import torch
from torch.utils.data import DataLoader, Dataset


class Rows(Dataset):
    def __len__(self):
        return 320

    def __getitem__(self, index):
        if accelerate.PartialState().is_last_process:
            time.sleep(0.01)  # planted
        return torch.randn(8) + index


if __name__ == "__main__":
    accelerator = accelerate.Accelerator(cpu=True)
    accelerate.utils.set_seed(0)
    loader = DataLoader(Rows(), 8, shuffle=True, num_workers=1)  # training
    model = torch.nn.Linear(8, 1)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=1e-7), loader)
    for batch in loader:
        loss = model(batch).square().mean()
        time.sleep(0.01)
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()
        accelerator.print("loss", loss.item().hex())
