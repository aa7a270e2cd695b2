import numpy as np
import support
from torch.utils.data import DataLoader, Dataset


class Outlines(Dataset):
    def __init__(self):
        self.annotations = [{"image": index // 500, "tags": [index % 80]} for index in range(600_000)]
        np.random.default_rng(0).shuffle(self.annotations)

    def __len__(self):
        return 2560

    def __getitem__(self, index):
        tag = self.annotations[index]["tags"][0]
        return [[index, tag] for _ in range(2000)]


def collate(outlines):
    return np.array([[*outline[0], len(outline)] for outline in outlines])


def main():
    dataset = Outlines()
    for _batch in DataLoader(dataset, batch_size=32, shuffle=True, num_workers=2, collate_fn=collate):
        support.train_step(15)


if __name__ == "__main__":
    main()
