"""Held-out scripts whose loaders are slow. Written and model-labelled without sight of the diagnosis rules."""

from case import Case

CASES = [
    Case(
        "later/speaker_id_from_config.py",
        "decode",
        ("no-workers",),
        line="loader = DataLoader(",
        cure=(("num_workers: int = 0", "num_workers: int = 2"),),
    ),
    Case(
        "later/note_activations_numpy.py",
        "dataset",
        ("cpu-contention",),
        # Torch's own BLAS keeps to one thread in a worker, whichever library was imported first.
        cure=(
            ("import numpy as np", "import numpy as np\nimport torch"),
            (
                "rng.random((count, 256, 96), dtype=np.float32)",
                "torch.from_numpy(rng.random((count, 256, 96), np.float32))",
            ),
            ("rng.random((256, 88), dtype=np.float32)", "torch.from_numpy(rng.random((256, 88), np.float32))"),
            ("np.ones((88, 96), dtype=np.float32)", "torch.ones(88, 96)"),
        ),
    ),
    Case(
        "later/bucket_features_batched.py",
        "read",
        ("slow-storage",),
        line="connection.getresponse()",
        cure=(
            (
                "[self.bucket.get(self.keys[index]) for index in indices]",
                "self.bucket.get_many([self.keys[index] for index in indices])",
            ),
        ),
    ),
    Case(
        "later/translation_padding_collator.py",
        "collate",
        ("hot-line",),
        line="padded[i, j] = token",
        cure=(
            (
                "for j, token in enumerate(row):\n                padded[i, j] = token",
                "padded.numpy()[i, : len(row)] = row",
            ),
        ),
    ),
    Case(
        "later/metric_learning_identity_batches.py",
        "sampler",
        ("hot-line",),
        line='self.table["person"] == person',
        cure=(
            ("self.people = ", 'self.rows = table.groupby("person").indices\n        self.people = '),
            ('self.table.index[self.table["person"] == person]', "self.rows[person]"),
        ),
    ),
    Case(
        "later/keyword_spotting_with_reverb.py",
        "augment",
        ("slow-transform", "wasted-decode"),
        line="signal.convolve(",
        cure=(
            ('method="direct"', 'method="fft"'),
            ("read(path)[0][start : start + SAMPLE_RATE]", "read(path, start=start, frames=SAMPLE_RATE)[0]"),
        ),
    ),
    Case(
        "later/click_model_random_split.py",
        "dataset",
        ("per-sample-overhead",),
        cure=(
            (
                "return DataLoader(rows, batch_size=size, shuffle=True, num_workers=2)",
                "batches = torch.tensor(rows.indices).split(size)\n"
                "    sampler = [batch.numpy() for batch in batches]\n"
                "    return DataLoader(rows.dataset, batch_size=None, sampler=sampler, num_workers=2)",
            ),
        ),
    ),
    Case(
        "later/seismic_traces_hdf5.py",
        "decode",
        ("wasted-decode",),
        line="trace = self.signals[index]",
        cure=(("chunks=(256, 2048)", "chunks=(1, 2048)"),),
    ),
    Case(
        "later/molecule_graph_dataclasses.py",
        "ipc",
        ("many-tensors",),
        cure=(
            (
                "return GraphBatch(graphs, sizes)",
                "fields = zip(*(vars(graph).values() for graph in graphs))\n"
                "    return GraphBatch([Graph(*map(torch.cat, fields))], sizes)",
            ),
        ),
    ),
    Case(
        "later/gameplay_clips_in_memory.py",
        "ipc",
        ("large-transfer",),
        cure=(("frames.float().div_(255)", "frames"),),
    ),
    Case(
        "later/language_model_token_blocks.py",
        "ipc",
        ("large-transfer",),
        cure=(("block.view(self.rows, self.length)", "block.view(self.rows, self.length).clone()"),),
    ),
    Case(
        "later/tagger_frequent_validation.py",
        "startup",
        ("worker-restarts",),
        line="validation = DataLoader(",
        cure=(("seed=1)), **common)", "seed=1)), persistent_workers=True, **common)"),),
    ),
    Case(
        "later/point_cloud_descriptors.py",
        "dataset",
        ("slow-samples",),
        cure=(("np.load(self.paths[index])", 'np.load(self.paths[index], mmap_mode="r")[:200]'),),
    ),
    Case(
        "later/session_replay_stream.py",
        "dataset",
        ("gc-pauses",),
        cure=(
            ("import random", "import gc\nimport random"),
            ("num_workers=2)", "num_workers=2, worker_init_fn=lambda _: gc.disable())"),
        ),
    ),
    Case(
        "later/ddp_local_copy_or_remote.py",
        "read",
        ("slow-rank",),
        cure=((" if dist.get_rank() == 0 else url", ""),),
        launcher=("-m", "torch.distributed.run", "--nproc-per-node=2"),
    ),
]
