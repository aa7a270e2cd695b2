"""Each remedy against the loader without it, in real workers."""

import io
import os
import pickle
import time
from collections import namedtuple

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from loadprof import remedies
from loadprof.probe.evidence.arrays import leaves
from loadprof.remedies import jpeg
from loadprof.remedies.crops import random_box
from loadprof.remedies.packing import flatten, unflatten
from loadprof.remedies.store import Store

NORMALIZE = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)
PIPELINES = {
    "training": [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(*NORMALIZE),
    ],
    "evaluation": [transforms.Resize(72), transforms.CenterCrop(64), transforms.ToTensor()],
    "v2": [
        *(v2.RandomResizedCrop(64), v2.RandomHorizontalFlip(), v2.ToImage()),
        *(v2.ToDtype(torch.float32, scale=True), v2.Normalize(*NORMALIZE)),
    ],
    "jitter": [
        transforms.RandomResizedCrop(64),
        transforms.ColorJitter(0.4),
        transforms.ToTensor(),
        transforms.RandomErasing(),
    ],
}
Pair = namedtuple("Pair", "left right")


def picture(seed, size=(320, 240)):
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 12, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def encoded(image, **options):
    image.save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a").mkdir()
    for number in range(12):
        picture(number).save(tmp_path / f"a/{number}.jpg", quality=92, subsampling=number % 3)
    picture(20).convert("L").save(tmp_path / "a/grey.jpg")
    picture(21).convert("CMYK").save(tmp_path / "a/cmyk.jpg")
    picture(22).save(tmp_path / "a/progressive.jpg", progressive=True)
    picture(23).save(tmp_path / "a/really a png.JPEG", "PNG")
    return tmp_path


def epochs(loader, count=2):
    torch.manual_seed(0)
    return [batch for _ in range(count) for batch in loader]


def images_of(loader):
    return torch.cat([images for images, _ in epochs(loader)])


def everything(loader):
    return remedies.packed(remedies.uint8_transfer(remedies.cached(remedies.fast_images(loader), 20)))


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize("workers", [0, 2])
def test_pictures_are_the_same_or_close(folder, name, workers):
    loader = DataLoader(ImageFolder(folder, transforms.Compose(PIPELINES[name])), 8, shuffle=True, num_workers=workers)
    if name == "v2":
        loader.dataset.transform = v2.Compose(PIPELINES[name])
    plain = images_of(loader)
    assert torch.equal(images_of(remedies.cached(loader, 20)), plain)
    assert torch.equal(images_of(remedies.cached(loader, 0.6)), plain)
    assert torch.allclose(images_of(remedies.uint8_transfer(loader)), plain, rtol=0, atol=1e-6 * (name == "v2"))
    for changed in (remedies.fast_images(loader), everything(loader)):
        assert (images_of(changed) - plain).abs().mean(dim=(1, 2, 3)).max() < 0.04 * plain.std()
    assert torch.equal(images_of(loader), plain)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_they_reach_workers_that_are_not_forked(folder, method):
    loader = DataLoader(ImageFolder(folder, transforms.Compose(PIPELINES["training"])), 8, num_workers=1)
    changed = remedies.with_settings(everything(loader), multiprocessing_context=method)
    assert torch.equal(epochs(changed, 1)[0][0], epochs(everything(loader), 1)[0][0])
    assert changed.dataset._scope.store.value_bytes > 16 * 320 * 240 * 3


def test_batches_that_the_loop_keeps_are_never_written_again(folder):
    dataset = Subset(ImageFolder(folder, transforms.Compose(PIPELINES["training"])), list(range(16)) * 8)
    loader = DataLoader(dataset, 8, num_workers=1)
    kept = [images[1:3] for images, _ in epochs(remedies.uint8_transfer(loader), 1)]
    assert all(torch.equal(ours, theirs[1:3]) for ours, (theirs, _) in zip(kept, epochs(loader, 1), strict=True))


class Using(Dataset):
    def __init__(self, paths, use):
        self.paths, self.use = paths, use

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.use(self.paths[index])


def drafted(path):
    with Image.open(path) as image:
        image.draft("RGB", (80, 60))
        return image.convert("RGB")


def drawn_on(path):
    image = Image.open(path).convert("RGB")
    image.paste((255, 0, 0), (0, 0, 9, 9))
    return image.crop((-4, 2, 30, 30))


def skipping_damage(path):
    try:
        return Image.open(io.BytesIO(path.read_bytes()[:2000])).convert("RGB")
    except OSError:
        return Image.new("RGB", (2, 2))


def shrunk_in_place(path):
    image = Image.open(path)
    image.thumbnail((100, 100))
    image = image.convert("RGB")
    image.thumbnail((50, 50), reducing_gap=1)
    return image


def overwritten(path):
    pixels = cv2.imread(str(path))
    pixels //= 2
    return pixels


@pytest.mark.parametrize(
    "use",
    [
        *(drafted, drawn_on, skipping_damage, overwritten, shrunk_in_place),
        lambda path: ImageOps.exif_transpose(Image.open(path).convert("RGB").crop((0, 0, 50, 30))),
        lambda path: ImageOps.exif_transpose(Image.open(path)),
        lambda path: Image.open(path).convert("RGB").crop((1, 1, 9, 9)).im.getpixel((0, 0)),
        lambda path: Image.open(path).convert("L").rotate(10),
        lambda path: Image.open(path).resize((31, 17), Image.Resampling.NEAREST),
        lambda path: pickle.loads(pickle.dumps(Image.open(path))),
        lambda path: list(getattr(Image.open(path), "quantization", [[]])[0]),
    ],
)
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_any_other_use_of_a_picture_is_exactly_pillows(tmp_path, use, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(0).save(tmp_path / "0.jpg", kind, exif=exif)
    loader = DataLoader(Using([tmp_path / "0.jpg"], use), None, collate_fn=np.array)
    (plain,) = loader
    for changed in (remedies.fast_images(loader), remedies.cached(loader, 5)):
        assert all(np.array_equal(batch, plain) for batch in epochs(changed))


def test_the_cache_is_shared_and_never_stale(folder):
    path = folder / "a/0.jpg"
    loader = DataLoader(Using([path], lambda path: np.array(Image.open(path).convert("RGB"))), num_workers=1)
    changed = remedies.cached(loader, 5)
    store, times = changed.dataset._scope.store, path.stat()
    first, _ = epochs(changed)
    assert store.value_bytes == pytest.approx(320 * 240 * 3, abs=100)
    picture(99).save(path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert torch.equal(epochs(changed)[1], epochs(loader)[1])
    assert not torch.equal(epochs(changed)[1], first)


@given(st.lists(st.tuples(st.binary(min_size=16, max_size=16).filter(any), st.binary(max_size=3000)), max_size=30))
def test_a_store_keeps_to_its_budget_and_gives_only_what_it_got(entries):
    store, first = Store(20_000), dict(reversed(entries))
    for key, value in entries:
        store.put(key, value)
    assert all(store.get(key) in (None, value) for key, value in first.items())
    assert store.value_bytes < 20_000
    assert not entries or store.get(entries[0][0]) == entries[0][1]


@given(st.data(), st.integers(0, 2), st.integers(1, 130), st.integers(1, 130), st.booleans())
def test_stopping_early_gives_pillows_pixels(data, subsampling, width, height, restarts):
    noise = np.random.default_rng(width).integers(0, 256, (height, width, 3), dtype=np.uint8)
    file = encoded(Image.fromarray(noise), subsampling=subsampling, restart_marker_rows=int(restarts))
    left, top = data.draw(st.integers(0, width - 1)), data.draw(st.integers(0, height - 1))
    box = left, top, data.draw(st.integers(left + 1, width)), data.draw(st.integers(top + 1, height))
    assert np.array_equal(jpeg.decode(file, box), np.asarray(Image.open(io.BytesIO(file)).crop(box)))


@given(st.integers(0, 700), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_is_left_to_pillow_or_read(position, damage):
    file = encoded(picture(0, (32, 16)))
    size = jpeg.plain_size(file[:position] + damage + file[position + len(damage) :])
    assert size is None or min(size) > 0


@given(st.integers(0, 10**6), st.integers(1, 4000), st.integers(1, 4000), st.floats(0.01, 1))
def test_a_random_crop_is_torchvisions(seed, width, height, least):
    torch.manual_seed(seed)
    top, left, down, across = transforms.RandomResizedCrop.get_params(
        Image.new("1", (width, height)), (least, 1), (0.75, 4 / 3)
    )
    after = torch.rand(1)
    torch.manual_seed(seed)
    assert (random_box(width, height, (least, 1), (0.75, 4 / 3)), torch.rand(1)) == (
        (left, top, left + across, top + down),
        after,
    )


def assorted(index):
    return {
        "boxes": [torch.full((count, 4), index + 0.5) for count in range(5)],
        "pair": Pair(torch.tensor(index), torch.arange(6, dtype=torch.bfloat16).view(2, 3).t()),
        "mask": torch.tensor([True, False]),
        "volume": np.full((index * 200, 300), index, np.float32).T,
        "view": torch.ones(100_000)[:3],
        "name": f"sample {index}",
    }


def test_packing_changes_nothing_but_the_storages():
    loader = DataLoader(Using(range(4), assorted), 2, num_workers=1, collate_fn=list)
    for ours, theirs in zip(leaves(epochs(remedies.packed(loader))), leaves(epochs(loader)), strict=True):
        assert (ours[0], type(ours[1]), getattr(ours[1], "dtype", 0)) == (
            theirs[0],
            type(theirs[1]),
            getattr(theirs[1], "dtype", 0),
        )
        assert torch.equal(ours[1], theirs[1]) if torch.is_tensor(ours[1]) else np.array_equal(ours[1], theirs[1])
    assert len(flatten(assorted(0), bytearray)[1]) < 1000


def test_unpacked_tensors_can_be_changed_apart():
    first, second = unflatten(*flatten([torch.ones(3), torch.ones(3)], bytearray))
    loss = (torch.ones(3, requires_grad=True) * first).sum()
    second.add_(1)
    loss.backward()
    assert first.tolist() == [1, 1, 1]


def test_concurrent_reads_overlap_and_keep_their_order():
    def read(index):
        began = time.monotonic()
        time.sleep(0.05)
        return index, began, time.monotonic()

    ((indices, began, ended),) = remedies.concurrent_reads(DataLoader(Using(range(8), read), 8, num_workers=1), 8)
    assert (indices.tolist(), bool(began.sort()[0][1] < ended.min())) == (list(range(8)), True)


@pytest.mark.parametrize("workers", [0, 1])
def test_whole_batches_are_the_same_batches(workers):
    table, labels = np.arange(200.0).reshape(50, 4), torch.arange(50)
    for dataset in (
        TensorDataset(torch.tensor(table), labels),
        Using(np.arange(50), lambda at: (table[at], labels[at])),
    ):
        loader = DataLoader(Subset(dataset, range(7, 40)), 8, shuffle=True, num_workers=workers)
        torch.testing.assert_close(epochs(remedies.whole_batches(loader)), epochs(loader), rtol=0, atol=0)


def test_one_thread_each_keeps_the_users_init():
    loader = DataLoader(
        Using([0], lambda _: (cv2.getNumThreads(), os.environ["MARK"])),
        num_workers=1,
        worker_init_fn=lambda _: os.environ.update(MARK="set"),
    )
    ((threads, mark),) = remedies.one_thread_each(loader)
    assert (threads.item(), list(mark)) == (1, ["set"])


class Pictures(IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return (self.dataset[index] for index in range(len(self.dataset)))


def test_streams_and_changes_to_the_dataset_pass_through(folder):
    inner = ImageFolder(folder, transforms.Compose(PIPELINES["evaluation"]))
    changed = everything(DataLoader(Pictures(inner), 4, num_workers=1))
    inner.transform = transforms.Compose([transforms.Resize((8, 8)), transforms.ToTensor()])
    changed.dataset.note = "through"
    assert (images_of(changed).shape, changed.dataset.__wrapped__.note) == ((32, 3, 8, 8), "through")
    with pytest.raises(remedies.DoesNotFit, match="map-style"):
        remedies.concurrent_reads(changed, 2)
    with pytest.raises(remedies.DoesNotFit, match="no num_worker"):
        remedies.with_settings(changed, num_worker=2)
