import support
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Sentences(Dataset):
    def __init__(self, texts):
        self.texts = texts
        self.lexicon = None

    def __len__(self):
        return len(self.texts)

    def __getitem__(self, index):
        return torch.tensor([self.lexicon[word] for word in self.texts[index].split()[:20]])


def load_lexicon(worker_id):
    get_worker_info().dataset.lexicon = {word: number for number, word in enumerate(support.words(250_000))}


def main():
    dataset = Sentences(support.sentences(384))
    loader = DataLoader(dataset, batch_size=32, shuffle=True, num_workers=2, worker_init_fn=load_lexicon)
    for _epoch in range(5):
        for _tokens in loader:
            support.train_step(36)


if __name__ == "__main__":
    main()
