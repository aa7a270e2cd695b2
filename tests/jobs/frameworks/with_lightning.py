import sys
import time

import lightning
import torch
from torch.utils.data import DataLoader, Dataset

IS_SLOW, DEVICES = "slow" in sys.argv, 1 + ("ddp" in sys.argv)


class Rows(Dataset):
    def __init__(self, length, is_slow):
        self.length, self.is_slow = length, is_slow

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        if self.is_slow:
            sum(number * number for number in range(150_000))  # planted
        return torch.randn(8) + index % 2


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, batch):
        time.sleep(0.01 if IS_SLOW else 0.04)
        loss = self.layer(batch).square().mean()
        if self.global_rank == 0:
            print("loss", loss.item().hex())
        return loss

    def validation_step(self, batch):
        time.sleep(0.05)

    def on_save_checkpoint(self, checkpoint):
        time.sleep(0.7)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

    def train_dataloader(self):
        return DataLoader(Rows(324, IS_SLOW), 8, shuffle=True, num_workers=2, persistent_workers=True)  # training

    def val_dataloader(self):
        return DataLoader(Rows(40, False), 4, num_workers=1, persistent_workers=True)  # validation


if __name__ == "__main__":
    lightning.seed_everything(0, workers=True)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    lightning.Trainer(max_epochs=2, val_check_interval=0.5, accelerator="cpu", devices=DEVICES, **quiet).fit(Model())
