import cv2
import support
from torch.utils.data import DataLoader, Dataset


class Frames(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = cv2.resize(cv2.imread(str(self.paths[index])), (512, 512), interpolation=cv2.INTER_CUBIC)
        return cv2.resize(cv2.GaussianBlur(image, (7, 7), 0), (224, 224))


def init_worker(worker_id):
    cv2.setNumThreads(8)


def main():
    dataset = Frames(support.photos(512, 256, 256))
    for _frames in DataLoader(dataset, batch_size=12, shuffle=True, num_workers=2, worker_init_fn=init_worker):
        support.train_step(65)


if __name__ == "__main__":
    main()
