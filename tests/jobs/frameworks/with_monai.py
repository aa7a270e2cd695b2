import sys

import monai
import numpy as np
from common import train
from monai import transforms

if __name__ == "__main__":
    monai.utils.set_determinism(0)
    volumes = [{"image": np.random.rand(32, 32, 32).astype("float32")} for _ in range(62)]
    steps = [
        transforms.EnsureChannelFirstd("image", channel_dim="no_channel"),
        transforms.MedianSmoothd("image", radius=1),  # planted
        transforms.CenterSpatialCropd("image", (8, 8, 8)),
    ]
    if "threads" not in sys.argv:  # Threads would draw in any order.
        steps.append(transforms.RandFlipd("image", prob=0.5))
    dataset = monai.data.Dataset(volumes, transforms.Compose(steps))
    kind = monai.data.DataLoader if "plain" in sys.argv else monai.data.ThreadDataLoader
    options = {"use_thread_workers": True} if "threads" in sys.argv else {}
    loader = kind(dataset, batch_size=4, num_workers=0 if "buffered" in sys.argv else 2, **options)  # training
    train(loader, lambda batch: batch["image"].as_tensor(), 8**3, 1)
