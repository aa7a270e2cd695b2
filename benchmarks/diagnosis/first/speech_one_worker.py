import soundfile
import support
from torch.utils.data import DataLoader, Dataset


class Utterances(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        wave, _ = soundfile.read(self.paths[index], dtype="int16")
        return {"wave": wave}


def main():
    loader = DataLoader(Utterances(support.recordings(960, 15)[:600]), batch_size=12, shuffle=True, num_workers=1)
    for _batch in loader:
        support.train_step(28)


if __name__ == "__main__":
    main()
