import h5py
import support
from torch.utils.data import DataLoader, Dataset


class Signals(Dataset):
    def __init__(self, path):
        self.path = path
        self.signals = None

    def __len__(self):
        return 480

    def __getitem__(self, index):
        if self.signals is None:
            self.signals = h5py.File(self.path)["signals"]
        signal = self.signals[index * 32]
        return signal.astype("float32") / 64


def main():
    path = support.hdf5_file((15360, 2048), chunks=(512, 2048))
    for _signals in DataLoader(Signals(path), batch_size=8, shuffle=True, num_workers=2):
        support.train_step(15)


if __name__ == "__main__":
    main()
