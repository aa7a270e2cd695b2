import os

import soundfile
import support
from torch.utils.data import DataLoader, Dataset


class Utterances(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return soundfile.read(self.paths[index], dtype="int16")[0]


def main():
    paths = support.recordings(960, 15)[:600]
    local_rank = int(os.environ.get("LOCAL_RANK", "0"))
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[local_rank]})
    loader = DataLoader(Utterances(paths), batch_size=12, shuffle=True, num_workers=2)
    for _waves in loader:
        support.train_step(28)


if __name__ == "__main__":
    main()
