import support
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset


class Tweets(Dataset):
    def __init__(self, texts, words):
        self.texts = texts
        self.words = words

    def __len__(self):
        return len(self.texts)

    def __getitem__(self, index):
        vocabulary = {word: number for number, word in enumerate(self.words, 1)}
        return torch.tensor([vocabulary.get(word, 0) for word in self.texts[index].split()])


def pad(samples):
    return pad_sequence(samples, batch_first=True)


def main():
    dataset = Tweets(support.sentences(1600), support.words(25_000))
    for _tokens in DataLoader(dataset, batch_size=32, shuffle=True, num_workers=2, collate_fn=pad):
        support.train_step(36)


if __name__ == "__main__":
    main()
