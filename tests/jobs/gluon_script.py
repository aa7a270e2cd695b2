"""A Gluon script whose transform returns at once, and leaves its work to MXNet's threads."""

import sys

import mxnet as mx
from mxnet.gluon import data


def smear(image):
    square = mx.nd.broadcast_to(image.reshape(1, 1), shape=(500, 500))
    return mx.nd.dot(square, square).sum()


dataset = data.ArrayDataset(mx.nd.arange(61).reshape(61, 1), list(range(61))).transform_first(smear)
options = {"num_workers": 2 * (sys.argv[1] != "none"), "thread_pool": sys.argv[1] == "threads"}
loader = data.DataLoader(dataset, 4, **options)
for _ in range(2):
    print([(values.sum().asscalar(), labels.asnumpy().tolist()) for values, labels in loader])
