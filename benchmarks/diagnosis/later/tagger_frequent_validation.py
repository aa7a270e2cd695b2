import torch
from support import sentences, train_step, words
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Texts(Dataset):
    def __init__(self, texts):
        self.texts = texts
        self.lexicon = None

    def __len__(self):
        return len(self.texts)

    def __getitem__(self, index):
        return torch.tensor([self.lexicon[word] for word in self.texts[index].split()[:20]])


def load_lexicon(worker_id):
    get_worker_info().dataset.lexicon = {word: index for index, word in enumerate(words(250_000))}


def evaluate(loader):
    for _batch in loader:
        train_step(20)


if __name__ == "__main__":
    common = {"batch_size": 16, "num_workers": 2, "worker_init_fn": load_lexicon}
    train = DataLoader(Texts(sentences(768)), shuffle=True, **common)
    validation = DataLoader(Texts(sentences(64, seed=1)), **common)
    for step, _batch in enumerate(train, 1):
        train_step(25)
        if step % 8 == 0:
            evaluate(validation)
