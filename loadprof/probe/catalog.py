"""The library functions that belong to a stage. Supporting another decoder takes one row."""

from __future__ import annotations

import re
from typing import NamedTuple

from loadprof.recording.events import CALL, CONVERT, DECODE, POOL, READ, SHARE, THREADS, WAIT


class Row(NamedTuple):
    kind: str
    operation: str  # Its name in reports; `{}` stands for the function's own.
    module: str
    # Functions or `Class.method`, apart by spaces. `*` matches any letters; `Class+` includes subclasses.
    targets: str
    delegates: bool = False  # Other threads or a child process do its work.
    imports_plugins: bool = False


ROWS = (
    Row(DECODE, "PIL.Image.open", "PIL.Image", "open", imports_plugins=True),
    # WebP, AVIF, TIFF and others decode in a `load` of their own.
    Row(DECODE, "PIL.Image.load", "PIL.ImageFile", "ImageFile+.load ImageFile+.seek"),
    Row(CONVERT, "PIL.Image.convert", "PIL.Image", "Image.convert"),
    Row(CONVERT, "PIL.ImageOps.exif_transpose", "PIL.ImageOps", "exif_transpose"),
    Row(DECODE, "torchvision.io.{}", "torchvision.io.image", "decode_*"),
    Row(READ, "torchvision.io.read_file", "torchvision.io.image", "read_file"),
    Row(DECODE, "torchvision.io.read_video", "torchvision.io.video", "read_video", delegates=True),
    Row(DECODE, "torchcodec.{}", "torchcodec.decoders", "decode_*"),
    Row(DECODE, "torchcodec.open", "torchcodec.decoders", "*Decoder.__init__"),
    Row(
        DECODE,
        "torchcodec.decode",
        "torchcodec.decoders",
        "*Decoder.get_* *Decoder.__getitem__ *Decoder.decode",
        delegates=True,
    ),
    Row(DECODE, "cv2.{}", "cv2", "imread imreadmulti imdecode imdecodemulti"),
    Row(CONVERT, "cv2.cvtColor", "cv2", "cvtColor"),
    Row(DECODE, "cv2.VideoCapture", "cv2", "VideoCapture.read VideoCapture.grab VideoCapture.retrieve", delegates=True),
    Row(DECODE, "simplejpeg.{}", "simplejpeg", "decode_jpeg decode_jpeg_header"),
    Row(DECODE, "numpy.load", "numpy", "load"),
    # An .npz member is only inflated when it is indexed.
    Row(DECODE, "numpy.load", "numpy.lib.npyio", "NpzFile.__getitem__"),
    Row(DECODE, "torch.load", "torch.serialization", "load"),
    Row(DECODE, "h5py.Dataset", "h5py", "Dataset.__getitem__ Dataset.__array__ Dataset.read_direct"),
    Row(READ, "h5py.File", "h5py", "File.__init__ File.close Group.__getitem__"),
    Row(DECODE, "soundfile.open", "soundfile", "SoundFile.__init__"),
    Row(DECODE, "soundfile.read", "soundfile", "SoundFile.read SoundFile.seek SoundFile.buffer_read*"),
    Row(DECODE, "av.open", "av", "open"),
    Row(DECODE, "av.decode", "av", "Packet.decode CodecContext.decode", delegates=True),
    Row(
        DECODE,
        "av.convert",
        "av",
        "VideoFrame.to_* VideoFrame.reformat AudioFrame.to_ndarray AudioResampler.resample",
        delegates=True,
    ),
    Row(DECODE, "mxnet.image.{}", "mxnet.image.image", "imread imdecode"),
    Row(THREADS, "wait for MXNet", "mxnet.ndarray.ndarray", "NDArray.wait_to_read NDArray.asnumpy"),
    Row(READ, "open", "builtins", "open"),
    Row(READ, "open", "io", "open"),
    # Buffered and text files get here only when they go to the kernel.
    Row(READ, "file read", "io", "FileIO.read FileIO.readall FileIO.readinto"),
    Row(READ, "file read", "os", "read pread preadv"),
    Row(READ, "numpy.fromfile", "numpy", "fromfile"),
    Row(READ, "socket", "socket", "getaddrinfo socket.connect socket.recv socket.recv_into socket.sendall"),
    Row(READ, "socket", "ssl", "SSLSocket.read SSLSocket.do_handshake"),
    Row(READ, "HTTP", "http.client", "HTTPConnection.request HTTPConnection.getresponse HTTPResponse.read"),
    Row(READ, "HTTP", "urllib.request", "urlopen"),
    Row(READ, "HTTP", "requests.sessions", "Session.request"),
    # Named, but left in their caller's stage.
    Row(CALL, "subprocess", "subprocess", "run call", delegates=True),
    Row(CALL, "json.loads", "json", "loads"),
    Row(CALL, "numpy.{}", "numpy", "loadtxt genfromtxt"),
    Row(CALL, "pandas.{}", "pandas", "read_csv read_parquet"),
    Row(WAIT, "time.sleep", "time", "sleep"),
    Row(POOL, "", "concurrent.futures.thread", "_WorkItem.run"),
    Row(SHARE, "copy to shared memory", "torch.utils.data._utils.collate", "collate_tensor_fn"),
    Row(SHARE, "copy to shared memory", "mxnet.gluon.data.dataloader", "default_mp_batchify_fn"),
    Row(SHARE, "copy to shared memory", "torch", "Tensor.share_memory_ UntypedStorage._new_shared"),
)

# Their rows are native code, of which a stack shows only the calling line.
NATIVE_MODULES = ("cv2", "simplejpeg", "av", "builtins", "io", "os", "socket", "time")

# An exception that passed through one of these is about a file.
DECODER_MODULES = (
    *("PIL", "torchvision.io", "torchcodec", "simplejpeg", "h5py", "soundfile", "av."),
    *("numpy.lib._npyio", "numpy.lib.npyio", "torch.serialization"),
)

# Instances of classes from these packages are transforms, wherever they are kept.
TRANSFORM_PACKAGES = (
    "torchvision.transforms",
    "torchaudio.transforms",
    "albumentations",
    "kornia",
    "monai.transforms",
    "timm.data",
    "mxnet.gluon.data.vision.transforms",
)
# Their functions are transforms too when the dataset calls them itself.
FUNCTIONAL_MODULES = ("torchvision.transforms", "torchaudio.functional", "albumentations.augmentations")
# The `__call__` methods through which library transforms run, including those built anew for each sample.
TRANSFORM_CALLS = (
    ("mxnet.gluon.block", "Block.__call__"),
    ("torch.nn.modules.module", "Module.__call__"),
    ("torchvision.transforms.transforms", "*.__call__"),
    ("albumentations.core.composition", "BaseCompose+.__call__"),
    ("albumentations.core.transforms_interface", "BasicTransform+.__call__"),
)
# Names under which transforms are kept, and names of functions that are transforms.
TRANSFORM_ATTRIBUTE = re.compile(r"transform|augment|(?<![a-z])(augs?|tfms?|tfs?|xforms?)(?![a-z])", re.I)
TRANSFORM_FUNCTION = re.compile(r"(?!_*(get|build|make|create))(.*(transform|augment))", re.I)
