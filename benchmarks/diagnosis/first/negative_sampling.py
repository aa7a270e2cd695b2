import numpy as np
import support
from torch.utils.data import DataLoader, Dataset


class Interactions(Dataset):
    def __init__(self, count, items):
        self.history = np.random.randint(0, items, (count, 20))
        self.items = items
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return len(self.history)

    def __getitem__(self, index):
        seen = self.history[index]
        unseen = np.array(list(set(range(self.items)) - set(seen.tolist())))
        return {"seen": seen, "negatives": self.rng.choice(unseen, 5)}


def main():
    for _batch in DataLoader(Interactions(1600, 22_000), batch_size=32, shuffle=True, num_workers=2):
        support.train_step(15)


if __name__ == "__main__":
    main()
