"""Held-out scripts that are broken or healthy. Written and model-labelled without sight of the diagnosis rules."""

from case import Case

CASES = [
    Case(
        "later/parquet_review_stream.py",
        "dataset",
        ("duplicate-samples", "hot-line"),
        cure=(
            ("range(file.num_row_groups)", "range(torch.utils.data.get_worker_info().id, file.num_row_groups, 2)"),
            (
                "for index in range(table.num_rows):\n                row = table.to_pylist()[index]",
                "for row in table.to_pylist():",
            ),
        ),
    ),
    Case(
        "later/multipart_documents_thread_pool.py",
        None,
        ("hang",),
        line="pages = list(",
        cure=(("self.pool.map(Path.read_bytes, parts)", "map(Path.read_bytes, parts)"),),
        stop_after_s=15,
    ),
    Case(
        "later/lidar_occupancy_grids.py",
        None,
        ("worker-died",),
        cure=(("(points / cell).astype(int)", "(points / cell).astype(int).clip(0, 31)"),),
    ),
    Case(
        "later/birdsong_cached_windows.py",
        "none",
        ("memory-growth",),
        cure=(("@functools.cache", "@functools.lru_cache(maxsize=4)"),),
    ),
    Case(
        "later/ranking_metrics_accumulator.py",
        "none",
        ("descriptor-growth",),
        cure=(("value.detach().cpu()", "value.detach().cpu().clone()"),),
    ),
    Case(
        "later/evaluation_callback_reports.py",
        "none",
        ("leaked-workers",),
        line="loader = DataLoader(self.dataset",
        cure=(
            (
                "loader = DataLoader(self.dataset, batch_size=32, num_workers=2, persistent_workers=True)",
                "loader = self.loader",
            ),
            (
                "self.dataset = dataset",
                "self.loader = DataLoader(dataset, batch_size=32, num_workers=2, persistent_workers=True)",
            ),
        ),
    ),
    Case(
        "later/masked_words_closure.py",
        "none",
        ("repeated-randomness",),
        line="rng = random.Random(seed)",
        cure=(("rng = random.Random(seed)", "rng = random"),),
    ),
    Case(
        "later/embeddings_from_tar.py",
        "none",
        ("inherited-handle",),
        line="self.tar = tarfile.open(path)",
        cure=(
            (
                "self.members = self.tar.getmembers()",
                "self.members = self.tar.getmembers()\n        self.tar.close()",
            ),
            (
                "return self.tar.extractfile(self.members[index]).read()",
                "with tarfile.open(self.tar.name) as tar:\n"
                "            return tar.extractfile(self.members[index]).read()",
            ),
        ),
    ),
    Case(
        "later/sentiment_forkserver.py",
        None,
        ("unpicklable",),
        line="defaultdict(lambda: 0)",
        cure=(("defaultdict(lambda: 0)", "defaultdict(int)"),),
    ),
    Case(
        "later/ecg_two_hospitals.py",
        None,
        ("bad-sample",),
        line="with np.load(path)",
        cure=(("heartbeats(184, cut=91)", "heartbeats(184)"),),
    ),
    Case(
        "later/ct_patches_deep_prefetch.py",
        None,
        ("shm-limit",),
        cure=(("prefetch_factor=16", "prefetch_factor=2"),),
        shm_mb=64,
    ),
    Case("later/albumentations_reseeded.py", "none"),
    Case("later/whitening_with_blas.py", "none"),
    Case("later/memmap_pretraining.py", "none"),
    Case("later/packed_records_pread.py", "none"),
    Case("later/sharded_jsonl_over_http.py", "none"),
    Case("later/fraud_oversampling_with_validation.py", "none"),
]
