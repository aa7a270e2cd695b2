import support
import torch
from torch.utils.data import DataLoader, Dataset


class Documents(Dataset):
    def __init__(self, count):
        self.tokens = torch.randint(1, 50_000, (count, 2048))
        self.lengths = torch.randint(1024, 2048, (count,)).tolist()

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, index):
        return self.tokens[index, : self.lengths[index]]


def collate(samples):
    longest = max(len(sample) for sample in samples)
    ids = torch.tensor([[int(token) for token in sample] + [0] * (longest - len(sample)) for sample in samples])
    return {"input_ids": ids, "attention_mask": ids != 0}


def main():
    for _batch in DataLoader(Documents(1920), batch_size=32, shuffle=True, num_workers=2, collate_fn=collate):
        support.train_step(15)


if __name__ == "__main__":
    main()
