import numpy as np
import support
from torch.utils.data import DataLoader, Dataset


class Patches(Dataset):
    def __init__(self):
        self.scan = np.random.default_rng(0).random((260, 160, 160), dtype=np.float32)

    def __len__(self):
        return 180

    def __getitem__(self, index):
        return self.scan[index : index + 44]


def collate(patches):
    return {"patches": patches, "count": len(patches)}


def main():
    for _batch in DataLoader(Patches(), batch_size=4, shuffle=True, num_workers=2, collate_fn=collate):
        support.train_step(15)


if __name__ == "__main__":
    main()
