"""A Paddle program, which runs one file of Paddle's own `vision/models` and returns what it gives."""

import importlib.util
import sys

import numpy as np
import paddle

# Each file's smallest network, its options, and the side of the least image that it takes.
MODELS = {
    "alexnet": ("alexnet", {}, 224),
    "densenet": ("densenet121", {}, 64),
    "googlenet": ("googlenet", {}, 224),
    "inceptionv3": ("inception_v3", {}, 139),
    "lenet": ("LeNet", {}, 28),
    "mobilenetv1": ("mobilenet_v1", {"scale": 0.25}, 64),
    "mobilenetv2": ("mobilenet_v2", {"scale": 0.25}, 64),
    "mobilenetv3": ("mobilenet_v3_small", {"scale": 0.5}, 64),
    "resnet": ("resnet18", {}, 64),
    "shufflenetv2": ("shufflenet_v2_x0_25", {}, 64),
    "squeezenet": ("squeezenet1_1", {}, 64),
    "vgg": ("vgg11", {"batch_norm": True, "with_pool": False, "num_classes": 0}, 32),
}


def load(folder, file):
    spec = importlib.util.spec_from_file_location(f"paddle.vision.models.{file}", f"{folder}/{file}.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def build(folder, file):
    sys.modules.setdefault("paddle.vision.models._utils", load(folder, "_utils"))
    name, options, _ = MODELS[file]
    model = getattr(load(folder, file), name)(**{"num_classes": 10} | options)
    for layer in model.sublayers():
        if isinstance(layer, paddle.nn.Dropout):
            layer.p = 0.0  # the two libraries draw other masks
    return model


def observe(model, file, weights, training):
    rng, side = np.random.default_rng(0), MODELS[file][2]
    model.set_state_dict(paddle.load(weights))
    model.train() if training else model.eval()
    model.clear_gradients()
    logits = model(paddle.to_tensor(rng.standard_normal((3, 1 if file == "lenet" else 3, side, side), "float32")))
    logits = paddle.concat(logits) if isinstance(logits, (list, tuple)) else logits
    (logits * paddle.to_tensor(rng.standard_normal(logits.shape, "float32"))).sum().backward()
    state = sorted(model.state_dict().items())
    gradients = [x.grad.numpy().ravel() for _, x in state if not x.stop_gradient]
    statistics = [x.numpy().ravel() for _, x in state if x.stop_gradient]
    return {
        "logits": logits.numpy(),
        "gradients": np.concatenate(gradients),
        "statistics": np.concatenate([[1], *statistics]),
    }


if __name__ == "__main__":
    folder, file, weights, out = sys.argv[1:]
    model, seen = build(folder, file), {}
    for mode in ("eager", "static"):
        model = paddle.jit.to_static(model) if mode == "static" else model
        seen |= {(mode, training): observe(model, file, weights, training) for training in (False, True)}
    paddle.save(seen, out)
