"""One loader for each decoder, named by its dataset's class."""

import importlib.util
import io
import sys
import warnings
from functools import partial
from pathlib import Path

import av
import cv2
import h5py
import numpy as np
import simplejpeg
import soundfile
import torch
import torchvision
from cv2 import imread
from PIL import Image, features
from simplejpeg import decode_jpeg
from torch.utils.data import DataLoader, Dataset, IterableDataset
from torchvision import transforms

warnings.simplefilter("ignore")
pixels = np.random.default_rng(0).integers(0, 256, (256, 256, 3), dtype=np.uint8)
formats = ["jpeg", "png", "webp", "gif", "bmp", *["avif"] * bool(features.check("avif"))]
for extension in formats:
    Image.fromarray(pixels).save(f"a.{extension}")
Image.fromarray(pixels).save("a.tiff", compression="tiff_lzw")
np.save("a.npy", pixels)
np.savez_compressed("a.npz", pixels=pixels)
torch.save(torch.from_numpy(pixels), "a.pt")
soundfile.write("a.flac", pixels.ravel() / 256, 16000)
with h5py.File("a.h5", "w") as file:
    file.create_dataset("pixels", data=pixels, compression="gzip")
with av.open("a.mp4", "w") as container:
    stream = container.add_stream("mpeg4", rate=10)
    stream.width = stream.height = 256
    for frame in [*(av.VideoFrame.from_ndarray(pixels, "rgb24") for _ in range(12)), None]:
        container.mux(stream.encode(frame))
JPEG = Path("a.jpeg").read_bytes()


def lazily(path):
    return transforms.CenterCrop(8)(Image.open(path))


def read_h5(path):
    with h5py.File(path) as file:
        return file["pixels"][:]


def read_video(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


class Decoding(Dataset):
    def __init__(self, read, source):
        self.read, self.source = read, source

    def __len__(self):
        return 6

    def __getitem__(self, index):
        self.read(self.source)
        return index


class OpenVideo(IterableDataset):
    def __iter__(self):
        with av.open("a.mp4") as container:
            yield from (frame.pts for frame in container.decode(video=0))


class OpenFile(Dataset):
    file = open("a.npy", "rb")  # noqa: SIM115

    def __len__(self):
        return 6

    def __getitem__(self, index):
        self.file.seek(0)
        return len(self.file.read())


readers = {
    **{f"pillow_{extension}": (lazily, f"a.{extension}") for extension in [*formats, "tiff"]},
    "pillow_bytes": (lambda data: Image.open(io.BytesIO(data)).convert("L"), JPEG),
    "torchvision": (torchvision.io.read_image, "a.jpeg"),
    "cv2_attribute": (lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), 1), JPEG),
    "cv2_imported": (lambda path: imread(path), "a.png"),
    "cv2_kept": (cv2.imread, "a.png"),
    "cv2_partial": (partial(cv2.imread, flags=0), "a.png"),
    "simplejpeg_attribute": (lambda data: simplejpeg.decode_jpeg(data), JPEG),
    "simplejpeg_imported": (lambda data: decode_jpeg(data), JPEG),
    "npy": (np.load, "a.npy"),
    "npz": (lambda path: np.load(path)["pixels"], "a.npz"),
    "torch": (torch.load, "a.pt"),
    "h5py": (read_h5, "a.h5"),
    "soundfile": (soundfile.read, "a.flac"),
    "av": (read_video, "a.mp4"),
}
if importlib.util.find_spec("torchcodec"):
    from torchcodec.decoders import decode_image

    readers["torchcodec_image"] = (decode_image, "a.jpeg")
    if "--ffmpeg" in sys.argv:
        from torchcodec.decoders import AudioDecoder, VideoDecoder

        readers["torchcodec_video"] = (lambda path: VideoDecoder(path, num_ffmpeg_threads=2)[:], "a.mp4")
        readers["torchcodec_audio"] = (lambda path: AudioDecoder(path).get_all_samples(), "a.flac")

originals = cv2.imread, io.FileIO.read, open, Image.open.__code__, h5py.Dataset.__getitem__
for dataset in (*(type(name, (Decoding,), {})(*reader) for name, reader in readers.items()), OpenVideo(), OpenFile()):
    for _ in DataLoader(dataset, 2, num_workers=int(sys.argv[1])):
        now = cv2.imread, io.FileIO.read, open, Image.open.__code__, h5py.Dataset.__getitem__
        assert all(before is after for before, after in zip(originals, now, strict=True)), "a hook outlived its batch"
