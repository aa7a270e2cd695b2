"""Scripts whose loop waits on the work done for each sample: too little CPU, slow storage, or slow code."""

from case import Case

# Gives a dataset concurrent reads. It replaces the first line of __getitem__.
CONCURRENT_READS = (
    "    def __getitem__(self, index):",
    "    def __getitems__(self, indices):\n"
    "        from concurrent.futures import ThreadPoolExecutor\n\n"
    "        with ThreadPoolExecutor(len(indices)) as pool:\n"
    "            return list(pool.map(self.__getitem__, indices))\n\n"
    "    def __getitem__(self, index):",
)

CASES = [
    Case(
        "first/image_folder_defaults.py",
        "decode",
        ("no-workers",),
        line="loader = DataLoader(",
        cure=(("shuffle=True", "shuffle=True, num_workers=2"),),
    ),
    Case(
        "first/hashed_ngrams_single_process.py",
        "dataset",
        ("no-workers",),
        line="loader = DataLoader(",
        cure=(("num_workers=0", "num_workers=2"),),
    ),
    Case(
        "first/speech_one_worker.py",
        "decode",
        ("too-few-workers",),
        line="loader = DataLoader(",
        cure=(("num_workers=1", "num_workers=2"),),
    ),
    Case(
        "first/speech_bound_to_core.py",
        "decode",
        ("cpu-contention",),
        cure=(("{cores[local_rank]}", "cores"),),
    ),
    Case(
        "first/sensor_projection_threads.py",
        "dataset",
        ("cpu-contention",),
        cure=(("torch.set_num_threads(2)", "torch.set_num_threads(1)"),),
    ),
    Case("first/object_store_images.py", "read", ("slow-storage",), line="body = urlopen(", cure=(CONCURRENT_READS,)),
    Case("first/feature_service.py", "read", ("slow-storage",), line="getresponse()", cure=(CONCURRENT_READS,)),
    Case(
        "first/streamed_token_shards.py",
        "read",
        ("slow-storage",),
        line="stream.read(4096)",
        cure=(('f"{url}/{shard.name}"', "shard.as_uri()"),),
    ),
    Case(
        "first/pandas_lookup.py",
        "dataset",
        ("hot-line",),
        line='self.table["patient"] == patient',
        cure=(('self.table[self.table["patient"] == patient].iloc[0]', "self.table.loc[patient]"),),
    ),
    Case(
        "first/word_tokenizer.py",
        "dataset",
        ("hot-line",),
        line="enumerate(self.words, 1)",
        cure=(
            ("{word: number for number, word in enumerate(self.words, 1)}", "self.vocabulary"),
            ("self.words = words", "self.vocabulary = {word: number for number, word in enumerate(words, 1)}"),
        ),
    ),
    Case(
        "first/padding_through_lists.py",
        "collate",
        ("hot-line",),
        line="int(token) for token in sample",
        cure=(
            (
                "torch.tensor([[int(token) for token in sample] + [0] * (longest - len(sample)) "
                "for sample in samples])",
                "torch.nn.utils.rnn.pad_sequence(samples, batch_first=True)",
            ),
        ),
    ),
    Case(
        "first/class_balanced_sampler.py",
        "sampler",
        ("hot-line",),
        line="np.flatnonzero(",
        cure=(
            ("np.flatnonzero(self.labels == label)", "self.members[label]"),
            ("self.labels = labels", "self.members = np.argsort(labels).reshape(500, -1)"),
        ),
    ),
    Case(
        "first/filtered_text_stream.py",
        "dataset",
        ("hot-line",),
        line="in self.held_out",
        cure=(("self.held_out = held_out", "self.held_out = set(held_out)"),),
    ),
    Case(
        "first/blur_before_crop.py",
        "augment",
        ("slow-transform",),
        line="transforms.GaussianBlur(",
        cure=(("            transforms.GaussianBlur(9),\n", ""),),
    ),
    Case(
        "first/albumentations_segmentation.py",
        "augment",
        ("slow-transform",),
        line="A.ElasticTransform(",
        cure=(("sigma=6, p=1", "sigma=6, p=0.1"),),
    ),
    Case(
        "first/audio_reverb.py",
        "augment",
        ("slow-transform",),
        line="np.convolve(",
        cure=(
            ("np.convolve(wave, response)", "np.fft.irfft(np.fft.rfft(wave, 18000) * np.fft.rfft(response, 18000))"),
        ),
    ),
    Case(
        "first/click_table_rows.py",
        "dataset",
        ("per-sample-overhead",),
        cure=(("batch_size=8192", "batch_size=None, sampler=torch.arange(len(dataset)).split(8192)"),),
    ),
    Case(
        "first/camera_originals.py",
        "decode",
        ("wasted-decode",),
        line="Image.open(",
        cure=(('.convert("RGB")', '\n        image.draft("RGB", (224, 224))'),),
    ),
    Case(
        "first/hdf5_signals.py",
        "decode",
        ("wasted-decode",),
        line="signal = self.signals[",
        cure=(("chunks=(512, 2048)", "chunks=(1, 2048)"),),
    ),
    Case(
        "first/audio_random_excerpt.py",
        "decode",
        ("wasted-decode",),
        line="soundfile.read(",
        cure=(('dtype="float32"', 'frames=8000, start=start, dtype="float32"'), ("[start : start + 8000].copy()", "")),
    ),
    Case(
        "first/arrow_camera_rig.py",
        "decode",
        ("wasted-decode",),
        line="Image.open(",
        cure=(("Drives(table)", 'Drives(table.select(["camera0"]))'),),
    ),
    # Two causes at once.
    Case(
        "first/catalogue_photos.py",
        "dataset",
        ("hot-line", "slow-transform"),
        line=".groupby(",
        cure=(
            ('self.prices.groupby("product")["price"].mean()[index]', "self.prices[index]"),
            ("self.prices = prices", 'self.prices = prices.groupby("product")["price"].mean()'),
            ("transforms.ColorJitter(0.4, 0.4, 0.4, 0.1), ", ""),
        ),
    ),
    Case(
        "first/remote_byte_sequences.py",
        "read",
        ("slow-storage", "hot-line"),
        line="content = urlopen(",
        cure=(
            CONCURRENT_READS,
            (
                "torch.tensor([[byte.item() + 1 for byte in sample] for sample in samples])",
                "torch.stack(samples).long() + 1",
            ),
        ),
    ),
]
