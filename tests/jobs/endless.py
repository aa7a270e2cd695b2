"""A job for `attach`, which goes on until it is killed."""

import ctypes
import sys
import threading
import time

import torch
from torch.utils.data import DataLoader, Dataset

PR_SET_DUMPABLE, PR_SET_PTRACER = 4, 0x59616D61


class Blur:
    def __call__(self, image):
        return time.sleep(0.01) or image  # hot


class Pictures(Dataset):
    transform = staticmethod(lambda image: Blur()(image))

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if index == 8 and "hang" in sys.argv:
            threading.Event().wait()  # stuck
        return self.transform(torch.zeros(2))


def set_rights(worker=None):
    """Where Yama allows only ancestors to trace, the tests could not attach otherwise."""
    setting = (PR_SET_DUMPABLE, 0) if "private" in sys.argv else (PR_SET_PTRACER, ctypes.c_ulong(-1))
    ctypes.CDLL(None).prctl(*setting, 0, 0, 0)


if __name__ == "__main__":
    set_rights()
    loader = DataLoader(Pictures(), 4, num_workers=2, multiprocessing_context=sys.argv[1], worker_init_fn=set_rights)
    for step, _ in enumerate(loader):  # the loop
        if step == 1:
            sys.stdout.write("ready\n")
            sys.stdout.flush()
