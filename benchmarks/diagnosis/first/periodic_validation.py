import support
import torch
from torch.utils.data import DataLoader, TensorDataset


class Validator:
    def __init__(self, dataset):
        self.loader = DataLoader(dataset, batch_size=32, num_workers=2, persistent_workers=True)

    def run(self):
        for _batch in self.loader:
            support.train_step(60)


def main():
    training = DataLoader(TensorDataset(torch.randn(1280, 32)), batch_size=32, shuffle=True, num_workers=2)
    held_out = TensorDataset(torch.randn(256, 32))
    history = []
    for step, _batch in enumerate(training):
        support.train_step(60)
        if step % 8 == 7:
            history.append(Validator(held_out))
            history[-1].run()


if __name__ == "__main__":
    main()
