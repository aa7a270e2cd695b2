import sys

import datasets
import tokenizers
import torch
import transformers

WORDS = [f"w{number}" for number in range(50)]


def tokenizer_of(words):
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, words[0]))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, pad_token=words[0])


class Collator:
    def __init__(self):
        self.tokenizer = tokenizer_of(WORDS)

    def __call__(self, rows):
        batch = self.tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")
        if "map" in sys.argv:
            sorted(str(number) for number in range(1_000_000))  # planted in the collator
        return {"input_ids": batch["input_ids"], "labels": batch["input_ids"][:, 0] % 2}


def clean(row):
    sorted(str(number) for number in range(150_000))  # planted in the stream
    return row


class Losses(transformers.TrainerCallback):
    def on_log(self, args, state, control, logs, **others):
        if "loss" in logs:
            print("loss", logs["loss"])


if __name__ == "__main__":
    transformers.set_seed(0)
    torch.set_num_threads(1)
    texts = [" ".join(WORDS[(row * at + row // 50) % 50] for at in range(1, 6 + row % 7)) for row in range(320)]
    table = datasets.Dataset.from_dict({"text": texts, "number": range(320)})
    rows = table if "map" in sys.argv else table.to_iterable_dataset(num_shards=4).map(clean)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    arguments = transformers.TrainingArguments(
        "out",
        max_steps=40,
        dataloader_num_workers=2,
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=25,
        save_steps=25,
        report_to=[],
        disable_tqdm=True,
        use_cpu=True,
    )
    model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=50, **sizes))
    trainer = transformers.Trainer(model, arguments, Collator(), rows, table.select(range(16)), callbacks=[Losses()])
    trainer.train()  # training
