"""Prints fixtures/parameters.txt from MXNet 1.9.1: each network's number of parameters, and a digest of them."""

import hashlib

import mxnet as mx
from against_mxnet import NAMES, input_shape
from mxnet.gluon.model_zoo import vision

for name in NAMES:
    net = vision.get_model(name)
    net.infer_shape(mx.nd.zeros(input_shape(name)))
    lines = [
        f"{path} {parameter.name[len(net.prefix):]} {list(parameter.shape)}\n"
        for path, parameter in net._collect_params_with_prefix().items()
    ]
    print(name, len(lines), hashlib.sha256("".join(lines).encode()).hexdigest()[:16])
