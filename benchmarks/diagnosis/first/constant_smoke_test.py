import support
import torch
from torch.utils.data import DataLoader, IterableDataset


class Blanks(IterableDataset):
    def __iter__(self):
        for _ in range(640):
            yield {"input_ids": torch.zeros(128, dtype=torch.long), "attention_mask": torch.ones(128)}


def main():
    for _batch in DataLoader(Blanks(), batch_size=32, num_workers=2):
        support.train_step(70)


if __name__ == "__main__":
    main()
