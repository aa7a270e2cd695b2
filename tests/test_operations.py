"""Transforms and decoders are found and named, with the real libraries."""

import importlib.util
import shutil

import pytest
from conftest import operations

TRANSFORMS = {
    "V1": {"Compose", "Resize", "RandomApply", "ColorJitter", "Cutout", "solarise", "shift", "lambda", "ToTensor"},
    "V2": {"Compose", "ToImage", "RandomOrder", "CenterCrop", "ToDtype"},
    "Sequential": {"Compose", "PILToTensor", "Sequential", "Resize", "Noise"},
    "Albumentations": {"Compose", "HorizontalFlip", "OneOf", "Blur"},
    "InGlobals": {"mirror", "Cutout"},
    "BuiltEachTime": {"hflip", "Compose", "Grayscale", "Cutout", "ToTensor"},
    "Lazy": {"solarise"},
    "Introspecting": {"flexible"},
    "Subset": {"solarise", "mirror"},
    "MixedInCollate": {"MixUp"},
}
DECODERS = {
    "pillow": "PIL.Image.load",
    "torchvision": "torchvision.io.decode_image",
    "cv2_attribute": "cv2.imdecode",
    "cv2": "cv2.imread",
    "simplejpeg": "simplejpeg.decode_jpeg",
    "np": "numpy.load",
    "torchcodec_image": "torchcodec.decode_",
    "torchcodec": "torchcodec.decode",
    "torch": "torch.load",
    "h5py": "h5py.Dataset",
    "soundfile": "soundfile.read",
    "av": "av.decode",
    "OpenVideo": "av.decode",
}


@pytest.fixture(scope="module", params=[0, 1])
def pipelines(request, module_shell):
    result = module_shell.job("pipelines.py", request.param)
    assert result.status == 0, result.err
    return result.by_dataset


@pytest.fixture(scope="module", params=[0, 1])
def decoders(request, module_shell):
    result = module_shell.job("decoders.py", request.param, *["--ffmpeg"] * bool(shutil.which("ffmpeg")))
    assert result.status == 0, result.err
    return result.by_dataset


def test_each_transform_is_named(pipelines):
    found = {
        name: {operation["name"].split()[0] for operation in loader["operations"] if operation["stage"] == "augment"}
        for name, loader in pipelines.items()
    }
    assert found == TRANSFORMS


def test_nesting_and_calls_are_kept(pipelines):
    found = operations(pipelines["V1"])
    assert found["ColorJitter"]["within"] == ["RandomApply"]
    assert (found["Compose"]["calls_per_sample"], found["Cutout"]["calls_per_sample"]) == (2, 1)


def test_a_reader_that_the_dataset_holds_is_no_transform(pipelines):
    assert operations(pipelines["Lazy"])["fetch_record"]["stage"] == "dataset"


def test_each_decoder_is_seen(decoders):
    assert ("torchcodec_image" in decoders) == bool(importlib.util.find_spec("torchcodec"))
    for name, loader in decoders.items():
        if name != "OpenFile":
            expected = next(operation for prefix, operation in DECODERS.items() if name.startswith(prefix))
            seen = [operation["name"] for operation in loader["operations"] if operation["stage"] == "decode"]
            assert any(operation.startswith(expected) for operation in seen), (name, seen)


@pytest.mark.parametrize("extension", ["jpeg", "png", "webp", "tiff", "gif"])
def test_lazy_decoding_inside_a_transform_is_decode(decoders, extension):
    found = operations(decoders[f"pillow_{extension}"])
    assert found["PIL.Image.load"]["within"] == ["CenterCrop"]
    assert found["PIL.Image.load"]["cpu_ms_per_sample"] > found["CenterCrop"]["cpu_ms_per_sample"]


def test_reads_from_a_file_that_was_already_open_are_seen(decoders):
    assert operations(decoders["OpenFile"])["file read"]["stage"] == "read"
