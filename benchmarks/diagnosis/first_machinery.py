"""Scripts whose loop waits on crossing processes, on starting workers, or on occasional stalls."""

from case import Case

TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2")

CASES = [
    Case(
        "first/detection_targets.py",
        "ipc",
        ("many-tensors",),
        cure=(
            (
                "return tuple(zip(*samples, strict=True))",
                "images, targets = zip(*samples, strict=True)\n"
                "    packed = {key: torch.cat([target[key] for target in targets]) for key in targets[0]}\n"
                '    return torch.stack(images), (packed, [len(target["area"]) for target in targets])',
            ),
        ),
    ),
    Case(
        "first/molecule_dataclasses.py",
        "ipc",
        ("many-tensors",),
        cure=(
            ("collate_fn=list", "collate_fn=pack"),
            (
                "def main():",
                "def pack(molecules):\n"
                "    atoms, bonds = [one.atoms for one in molecules], [one.bonds for one in molecules]\n"
                "    return Molecule(torch.cat(atoms), torch.cat(bonds)), [len(one) for one in atoms]\n\n\n"
                "def main():",
            ),
        ),
    ),
    Case(
        "first/numpy_volumes.py",
        "ipc",
        ("large-transfer",),
        cure=(
            ("import DataLoader, Dataset", "import DataLoader, Dataset, default_collate"),
            ('"patches": patches', '"patches": default_collate(patches)'),
        ),
    ),
    Case(
        "first/spawned_short_epochs.py",
        "startup",
        ("worker-restarts",),
        line="loader = DataLoader(",
        cure=(("num_workers=2", "num_workers=2, persistent_workers=True"),),
    ),
    Case(
        "first/lexicon_per_worker.py",
        "startup",
        ("worker-restarts",),
        line="loader = DataLoader(",
        cure=(("num_workers=2", "num_workers=2, persistent_workers=True"),),
    ),
    Case(
        "first/mixed_length_recordings.py",
        "decode",
        ("slow-samples",),
        line="soundfile.read(",
        cure=(('dtype="float32"', 'frames=10 * support.SAMPLE_RATE, dtype="float32"'),),
    ),
    # A collection interrupts whichever code allocates, which here is __getitem__.
    Case(
        "first/polygon_annotations.py",
        "dataset",
        ("gc-pauses",),
        cure=(("dataset = Outlines()", "import gc\n\n    dataset = Outlines()\n    gc.freeze()"),),
    ),
    # One cause, seen twice: rank 1 holds up rank 0, and it does so because its storage is slow.
    Case(
        "first/ranks_with_mirrors.py",
        "read",
        ("slow-rank",),
        cure=(("[dist.get_rank()]", "[0]"),),
        launcher=TORCHRUN,
    ),
]
