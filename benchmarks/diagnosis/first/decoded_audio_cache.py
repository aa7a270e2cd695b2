import soundfile
import support
from torch.utils.data import DataLoader, Dataset


class Songs(Dataset):
    def __init__(self, paths):
        self.paths = paths
        self.decoded = {}

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        if index not in self.decoded:
            self.decoded[index] = soundfile.read(self.paths[index], dtype="float32")[0]
        return self.decoded[index]


def main():
    for _waves in DataLoader(Songs(support.recordings(960, 15)[:640]), batch_size=8, shuffle=True, num_workers=2):
        support.train_step(65)


if __name__ == "__main__":
    main()
