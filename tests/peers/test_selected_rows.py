"""Sparse embeddings, the lookups beside them, and the optimizer ops of ops/optimizers.yaml."""

import numpy as np
import pytest

import opsmith
from tests.conformance.catalog import SUBJECTS
from tests.conformance.samples import leaves, samples, walk
from tests.peers.harness import compare, rounds

HEIGHT, WIDTH = 7, 3
OPTIMIZERS = {
    "SGD": lambda d: d.some(weight_decay=0.125),
    "Momentum": lambda d: d.some(weight_decay=0.125, use_nesterov=True),
    "Adagrad": lambda d: d.some(initial_accumulator_value=0.25),
    "RMSProp": lambda d: d.some(momentum=0.5, centered=True),
    "Adam": lambda d: d.some(lazy_mode=True, amsgrad=True),
}


def table(library, start, **options):
    layer = library.nn.Embedding(HEIGHT, WIDTH, **options)
    layer.weight.set_value(start.astype("float32"))
    return layer


def ids(d):
    """One always repeats, since Paddle's Momentum and RMSProp otherwise search the rows without having sorted them."""
    drawn = [d.between(0, HEIGHT - 1) for _ in range(5)]
    return np.array([*drawn, drawn[0]]).reshape(2, 3)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_with_a_sparse_embedding(name):
    for d in rounds(name):
        start, batches = d.floats([HEIGHT, WIDTH]), [ids(d) for _ in range(4)]
        options, layout, clips = OPTIMIZERS[name](d), d.some(padding_idx=2), d.pick(True, False)

        def run(library, start=start, batches=batches, options=options, layout=layout, clips=clips):
            layer, seen = table(library, start, sparse=True, **layout), {}
            clip = library.nn.ClipGradByGlobalNorm(1.0) if clips else None
            optimizer = getattr(library.optimizer, name)(0.1, parameters=layer.parameters(), grad_clip=clip, **options)
            if name == "Adam" and library is opsmith:  # Paddle's CPU kernel advances the powers before it uses them
                optimizer._add_accumulators(layer.parameters(), beta1_pow_acc=0.9**2, beta2_pow_acc=0.999**2)
            for step, batch in enumerate(batches):
                # A square has no slope at the padding's zeros, to which Paddle would pass a gradient.
                layer(library.to_tensor(batch)).square().sum().backward()
                grad = layer.weight.grad
                seen |= {f"rows {step}": np.array(grad.rows()), f"values {step}": grad.numpy()}
                optimizer.step()
                optimizer.clear_grad()
                seen[f"weight {step}"] = layer.weight.numpy()
            return seen

        compare(name, [options, layout, clips], run, slack=10)


def test_scale_grad_by_freq():
    for d in rounds("scale_grad_by_freq"):
        start, batch, layout = d.floats([HEIGHT, WIDTH]), ids(d), d.some(padding_idx=2)

        def run(library, start=start, batch=batch, layout=layout):
            layer = table(library, start, scale_grad_by_freq=True, **layout)
            (layer(library.to_tensor(batch)) + 1).square().sum().backward()
            return {"the gradient": layer.weight.grad.numpy()}

        compare("scale_grad_by_freq", [batch, layout], run)


def test_lookahead_and_model_average():
    for d in rounds("LookAhead"):
        start, batch, k = d.floats([HEIGHT, WIDTH]), ids(d), d.between(1, 4)

        def run(library, start=start, batch=batch, k=k):
            layer = table(library, start)
            optimizer = library.incubate.LookAhead(library.optimizer.SGD(0.1, layer.parameters()), 0.25, k)
            average = library.incubate.ModelAverage(0.5, layer.parameters(), 2, k + 1)
            for _ in range(9):
                (layer(library.to_tensor(batch)) + 1).square().sum().backward()
                optimizer.step()
                average.step()
                optimizer.clear_grad()
            with average.apply():
                mean = layer.weight.numpy()
            return {"the mean": mean, "the weight": layer.weight.numpy()}

        compare("LookAhead", [k], run)


# Paddle's dpsgd has other noise, its DGC ops leave results unwritten, and its embedding_grad_dense raises.
NAMES = ("ftrl", "decayed_adagrad", "fused_adam_", "average_accumulates_", "coalesce_tensor", "c_embedding")


@pytest.mark.parametrize("subject", [s for s in SUBJECTS if s.name in NAMES], ids=lambda subject: subject.name)
def test_op(subject):
    for sample in samples(subject, "float32"):
        arguments = sample.arguments(sample.arrays)

        def run(library, arguments=arguments):
            given = [
                walk(lambda v: library.to_tensor(v) if isinstance(v, np.ndarray) else v, a) for a in arguments.values()
            ]
            if subject.name == "coalesce_tensor":
                given[1] = library.float32
            results = getattr(library._C_ops, subject.name)(*given)
            found = [x for x in leaves(given if subject.name.endswith("_") else [results]) if library.is_tensor(x)]
            if subject.name == "coalesce_tensor":  # Paddle leaves the room between the parts undefined
                found[-1] = library.zeros_like(found[-1])
            return {f"tensor {at}": item.numpy() for at, item in enumerate(found)}

        compare(subject.name, [arguments], run, slack=10)
