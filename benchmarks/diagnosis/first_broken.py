"""Scripts that give wrong data, fail, or would fail if they ran for longer."""

from case import Case
from first_machinery import TORCHRUN

CASES = [
    Case(
        "first/caption_list.py",
        "none",
        ("memory-growth",),
        cure=(
            ("import support", "import numpy as np\nimport support"),
            ("        self.groups = ", "        self.captions = np.array(self.captions)\n        self.groups = "),
        ),
    ),
    Case(
        "first/decoded_audio_cache.py",
        "none",
        ("memory-growth",),
        line="self.decoded[index] = ",
        cure=(("return self.decoded[index]", "return self.decoded.pop(index)"),),
    ),
    Case(
        "first/cycled_loader.py",
        "none",
        ("memory-growth",),
        line="itertools.cycle(",
        cure=(("itertools.cycle(loader)", "itertools.chain.from_iterable(itertools.repeat(loader))"),),
    ),
    Case(
        "first/evaluation_keeps_labels.py",
        "none",
        ("descriptor-growth",),
        line="results.append(",
        cure=(("append((ids, labels))", "append((ids.clone(), labels.clone()))"),),
    ),
    Case("first/video_in_container.py", None, ("shm-limit",), cure=((".float() / 255", ""),), shm_mb=64),
    Case(
        "first/periodic_validation.py",
        "none",
        ("leaked-workers",),
        line="self.loader = DataLoader(",
        cure=(("append(Validator(held_out))", "append(history[0] if history else Validator(held_out))"),),
    ),
    Case(
        "first/jsonl_stream.py",
        "none",
        ("duplicate-samples",),
        cure=(
            (
                "for shard in self.shards:",
                "worker = torch.utils.data.get_worker_info()\n"
                "        for shard in self.shards[worker.id :: worker.num_workers]:",
            ),
        ),
    ),
    Case(
        "first/distributed_epochs.py",
        "none",
        ("duplicate-samples",),
        cure=(("for _epoch in range(3):", "for epoch in range(3):\n        sampler.set_epoch(epoch)"),),
    ),
    Case(
        "first/token_masking.py",
        "none",
        ("repeated-randomness",),
        line="random.Random(seed)",
        cure=(("        self.random = random.Random(seed)\n", ""), ("self.random.random()", "random.random()")),
    ),
    Case(
        "first/packed_records.py",
        "none",
        ("inherited-handle",),
        line="path.open(",
        cure=(
            ("import numpy as np", "import os\n\nimport numpy as np"),
            ("        self.file.seek(index * RECORD)\n", ""),
            ("self.file.readinto(record)", "os.preadv(self.file.fileno(), [record], index * RECORD)"),
        ),
    ),
    Case(
        "first/scaled_features_spawn.py",
        None,
        ("unpicklable",),
        line="lambda value",
        cure=(("lambda value: torch.log(1 + value)", "torch.log1p"),),
    ),
    Case(
        "first/shards_across_ranks.py",
        None,
        ("uneven-ranks",),
        cure=(("text_shards(3, 1280)", "text_shards(4, 960)"),),
        launcher=TORCHRUN,
        stop_after_s=18,
    ),
    Case(
        "first/refreshed_manifest.py",
        None,
        ("hang",),
        line="self.lock.acquire()",
        cure=(("refresher.start()", "refresher.start()\n    refresher.join()"),),
        stop_after_s=14,
    ),
    Case(
        "first/native_text_length.py",
        "none",
        ("worker-died",),
        line="libc.strlen(",
        cure=(("self.titles.get(index)", 'self.titles.get(index, b"")'),),
    ),
    Case(
        "first/scraped_thumbnails.py",
        "none",
        ("bad-sample",),
        line="Image.open(",
        cure=(("self.paths = paths", 'self.paths = [path for path in paths if path.name != "01001.jpg"]'),),
    ),
    # Two causes at once.
    Case(
        "first/negative_sampling.py",
        "dataset",
        ("repeated-randomness", "hot-line"),
        line="np.random.default_rng(0)",
        cure=(
            ("        self.rng = np.random.default_rng(0)\n", ""),
            ("self.rng.choice(", "np.random.choice("),
            (
                "np.array(list(set(range(self.items)) - set(seen.tolist())))",
                "np.setdiff1d(np.random.randint(0, self.items, 50), seen)",
            ),
        ),
    ),
]
