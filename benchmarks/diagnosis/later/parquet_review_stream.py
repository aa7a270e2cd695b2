import pyarrow.parquet as pq
import torch
from more_support import review_table
from support import train_step, words
from torch.utils.data import DataLoader, IterableDataset


class Reviews(IterableDataset):
    def __init__(self, path):
        self.path = path
        self.vocabulary = {word: index for index, word in enumerate(words(5000))}

    def __iter__(self):
        file = pq.ParquetFile(self.path)
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False)
            for index in range(table.num_rows):
                row = table.to_pylist()[index]
                tokens = [self.vocabulary[word] for word in row["text"].split()[:20]]
                yield {"tokens": torch.tensor(tokens), "stars": row["stars"]}


if __name__ == "__main__":
    for _batch in DataLoader(Reviews(review_table(2, 1408)), batch_size=64, num_workers=2):
        train_step(15)
