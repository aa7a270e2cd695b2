import numpy as np
from more_support import point_clouds
from scipy.spatial import KDTree
from support import train_step
from torch.utils.data import DataLoader, Dataset


def spacing_histogram(points):
    distances, _ = KDTree(points).query(points, k=6)
    return np.histogram(distances[:, 1:], bins=64, range=(0, 0.5), density=True)[0].astype(np.float32)


class Shapes(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        points = np.load(self.paths[index])
        return spacing_histogram(points), index % 40


if __name__ == "__main__":
    dataset = Shapes(point_clouds(480, 200, every=120, most=90_000))
    for _descriptors, _labels in DataLoader(dataset, batch_size=8, num_workers=2):
        train_step(25)
