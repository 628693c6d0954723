"""Optimizer ops. Each reference is the textbook rule on `param`; `update` adds what is common to all."""

import inspect

import numpy as np

from opsmith import _C_ops
from tests.conformance.kit import NONZERO, POSITIVE, WIDE, Domain, N, T, case, given, record

HALVES = ("float16", "bfloat16")
RATE = given([0.1], dtype=WIDE)


def one(value):
    return given([value], dtype=WIDE)


def state(shape, domain=NONZERO):
    return T(*shape, domain=domain, dtype=WIDE)


def current(param, master):
    """The samples' master weights are all far from their parameters, which therefore count as written since."""
    return np.where(np.abs(master - param) < 1e-6, master, param)


def call(rule, arguments):
    """The rule's new values by output name, with the master weights standing in for the parameter."""
    master = arguments.get("master_param")
    if arguments.get("skip_update"):
        return {f"{name}_out": arguments[name] for name in ("param", "moment1", "moment2", "beta1_pow", "beta2_pow")}
    arguments = arguments | ({} if master is None else {"param": current(arguments["param"], master)})
    new = rule(**{name: arguments[name] for name in inspect.signature(rule).parameters})
    new |= {} if master is None else {"master_param": new["param"]}
    return {f"{name}_out": np.reshape(value, arguments[name].shape) for name, value in new.items() if value is not None}


def call_on_lists(rule, arguments):
    def member(value, index):
        return (value[index % len(value)] if value else None) if isinstance(value, (list, tuple)) else value

    results = [
        call(rule, {name: member(value, index) for name, value in arguments.items()})
        for index in range(len(arguments["param"]))
    ]
    return {name: [result[name] for result in results] for name in results[0]}


def absent(name):
    """The op's optional inputs as None: before an attribute with no default, they cannot be left out."""
    taken = inspect.signature(getattr(_C_ops, name)).parameters
    return dict.fromkeys(taken.keys() & {"master_param", "moment2_max", "mean_grad", "skip_update"})


def update(name, rule, tensors, *options):
    """`tensors(shape)` gives the state. The first options also go with a scalar parameter and master weights."""

    def sample(shape, **more):
        return case(**{**absent(name), "param": T(*shape), "grad": T(*shape, domain=NONZERO), **tensors(shape), **more})

    first = options[0] if options else {}
    cases = [sample((N,), **first), sample((2, N), master_param=state((2, N)), multi_precision=True, **first)]
    cases[1] = cases[1].only(*HALVES)
    cases += [sample((), **first), *(sample((3, 4), **more) for more in options[1:])]
    record(name, lambda **arguments: call(rule, arguments), *cases)


def update_lists(name, rule, tensors, *options):
    shapes = [(N,), (2, 3), ()]

    def sample(**more):
        members = [{"param": T(*shape), "grad": T(*shape), **tensors(shape)} for shape in shapes]
        return case(**absent(name) | {key: [member[key] for member in members] for key in members[0]} | more)

    mixed = sample(master_param=list(map(state, shapes)), multi_precision=True, **options[0]).only(*HALVES)
    cases = [*(sample(**more) for more in options), sample(learning_rate=[RATE], **options[0]), mixed]
    record(name, lambda **arguments: call_on_lists(rule, arguments), *cases)


def rated(**domains):
    """State of the parameter's shape for each domain, and one element for each number."""
    return lambda shape: (
        {"learning_rate": RATE}
        | {name: one(value) if isinstance(value, float) else state(shape, value) for name, value in domains.items()}
    )


def mix(old, new, keep):
    return keep * old + (1 - keep) * new


def sgd(param, grad, learning_rate):
    return {"param": param - learning_rate * grad}


def momentum(
    param, grad, velocity, learning_rate, mu, use_nesterov, regularization_method, regularization_coeff, rescale_grad
):
    grad = rescale_grad * grad + (regularization_coeff * param if regularization_method else 0)
    velocity = mu * velocity + grad
    return {"param": param - learning_rate * (grad + mu * velocity if use_nesterov else velocity), "velocity": velocity}


def lars(param, grad, velocity, learning_rate, mu, lars_coeff, lars_weight_decay, epsilon, rescale_grad):
    grad = rescale_grad * grad
    weight, slope = np.linalg.norm(param), np.linalg.norm(grad)
    if lars_weight_decay and weight and slope:
        learning_rate = learning_rate * lars_coeff * weight / (slope + lars_weight_decay * weight + epsilon)
    velocity = mu * velocity + learning_rate * (grad + lars_weight_decay * param)
    return {"param": param - velocity, "velocity": velocity}


def asgd(param, grad, learning_rate, d, y, n):
    ring = y.reshape(len(y) if y.ndim > param.ndim else 1, *param.shape).copy()
    slot, count = ((n.item() - 1) % len(y), min(n.item(), len(y))) if y.ndim > param.ndim else (0, n)
    d = d - ring[slot] + grad
    ring[slot] = grad
    return {"param": param - learning_rate * d / count, "d": d, "y": ring}


def asgd_step(param, grad, learning_rate, d, y, n):
    return asgd(param, grad, learning_rate, d, y, n + 1) | {"n": n + 1}


def rprop(param, grad, prev, learning_rate, learning_rate_range, etas):
    flipped = grad * prev < 0
    size = np.clip(learning_rate * np.select([flipped, grad * prev > 0], etas, 1), *learning_rate_range)
    grad = np.where(flipped, 0, grad)
    return {"param": param - np.sign(grad) * size, "prev": grad, "learning_rate": size}


def adagrad(param, grad, moment, learning_rate, epsilon):
    moment = moment + grad**2
    return {"param": param - learning_rate * grad / (np.sqrt(moment) + epsilon), "moment": moment}


def adadelta(param, grad, avg_squared_grad, avg_squared_update, learning_rate, rho, epsilon):
    squares = mix(avg_squared_grad, grad**2, rho)
    step = np.sqrt(avg_squared_update + epsilon) / np.sqrt(squares + epsilon) * grad
    updates = mix(avg_squared_update, step**2, rho)
    return {"param": param - learning_rate * step, "avg_squared_grad": squares, "avg_squared_update": updates}


def rmsprop(param, grad, mean_square, moment, mean_grad, learning_rate, epsilon, decay, momentum, centered):
    mean_square = mix(mean_square, grad**2, decay)
    mean_grad = mix(mean_grad, grad, decay) if centered else mean_grad
    variance = mean_square - (mean_grad**2 if centered else 0)
    moment = momentum * moment + learning_rate * grad / np.sqrt(variance + epsilon)
    return {"param": param - moment, "moment": moment, "mean_square": mean_square, "mean_grad": mean_grad}


def moments(grad, moment1, moment2, beta1, beta2):
    return {"moment1": mix(moment1, grad, beta1), "moment2": mix(moment2, grad**2, beta2)}


def direction(moment1, moment2, beta1_pow, beta2_pow, epsilon):
    return moment1 / (1 - beta1_pow) / (np.sqrt(moment2 / (1 - beta2_pow)) + epsilon)


def adam(
    param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, beta1, beta2, epsilon, amsgrad,
    use_global_beta_pow,
):  # fmt: skip
    new = moments(grad, moment1, moment2, beta1, beta2)
    square = np.maximum(moment2_max, new["moment2"]) if amsgrad else new["moment2"]
    new |= {"param": param - learning_rate * direction(new["moment1"], square, beta1_pow, beta2_pow, epsilon)}
    beta1, beta2 = (1, 1) if use_global_beta_pow else (beta1, beta2)
    return new | {
        "moment2_max": square if amsgrad else None,
        "beta1_pow": beta1_pow * beta1,
        "beta2_pow": beta2_pow * beta2,
    }


def adamw(
    param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, beta1, beta2, epsilon, amsgrad,
    lr_ratio, coeff, with_decay,
):  # fmt: skip
    rate = learning_rate * lr_ratio
    state = moment1, moment2, moment2_max, beta1_pow, beta2_pow
    return adam(param - with_decay * rate * coeff * param, grad, rate, *state, beta1, beta2, epsilon, amsgrad, False)


def lamb(
    param,
    grad,
    learning_rate,
    moment1,
    moment2,
    beta1_pow,
    beta2_pow,
    weight_decay,
    beta1,
    beta2,
    epsilon,
    always_adapt,
):
    new = moments(grad, moment1, moment2, beta1, beta2)
    step = direction(*new.values(), beta1_pow, beta2_pow, epsilon) + weight_decay * param
    if (weight_decay or always_adapt) and param.any():
        step *= np.linalg.norm(param) / np.linalg.norm(step)
    return new | {"param": param - learning_rate * step, "beta1_pow": beta1_pow * beta1, "beta2_pow": beta2_pow * beta2}


def adamax(param, grad, learning_rate, moment, inf_norm, beta1_pow, beta1, beta2, epsilon):
    moment, inf_norm = mix(moment, grad, beta1), np.maximum(abs(grad), beta2 * inf_norm + epsilon)
    return {
        "param": param - learning_rate * moment / (1 - beta1_pow) / inf_norm,
        "moment": moment,
        "inf_norm": inf_norm,
    }


def adamax_step(param, grad, learning_rate, moment, inf_norm, beta1_pow, beta1, beta2, epsilon):
    new = adamax(param, grad, learning_rate, moment, inf_norm, beta1_pow, beta1, beta2, epsilon)
    return new | {"beta1_pow": beta1_pow * beta1}


def nadam(
    param, grad, learning_rate, momentum_decay_pow, beta2_pow, mu_product, moment1, moment2, beta1, beta2, epsilon,
    momentum_decay,
):  # fmt: skip
    new = moments(grad, moment1, moment2, beta1, beta2)
    power, beta2_pow = momentum_decay_pow * 0.96, beta2_pow * beta2
    mu, mu_next = (beta1 * (1 - 0.5 * p**momentum_decay) for p in (power, power * 0.96))
    product = mu_product * mu
    ahead = mu_next * new["moment1"] / (1 - product * mu_next) + (1 - mu) * grad / (1 - product)
    param = param - learning_rate * direction(ahead, new["moment2"], 0, beta2_pow, epsilon)
    return new | {"param": param, "momentum_decay_pow": power, "beta2_pow": beta2_pow, "mu_product": product}


def radam(param, grad, learning_rate, beta1_pow, beta2_pow, moment1, moment2, beta1, beta2, epsilon):
    new = moments(grad, moment1, moment2, beta1, beta2)
    beta1_pow, beta2_pow = beta1_pow * beta1, beta2_pow * beta2
    rho = np.round(np.log(beta2_pow) / np.log(beta2)) * beta2_pow / (1 - beta2_pow)
    limit = 2 / (1 - beta2) - 1
    length, step = limit - 2 * rho.item(), new["moment1"] / (1 - beta1_pow)
    if length > 5:
        step *= np.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
        step *= np.sqrt(1 - beta2_pow) / (np.sqrt(new["moment2"]) + epsilon)
    return new | {"param": param - learning_rate * step, "beta1_pow": beta1_pow, "beta2_pow": beta2_pow, "rho": rho}


def radam_after(t):
    return {"beta2": 0.9, "epsilon": 0.1, "beta2_pow": one(0.9**t), "rho": one(t * 0.9**t / (1 - 0.9**t))}


VELOCITY = rated(velocity=NONZERO)
MOMENTS = {"moment1": NONZERO, "moment2": POSITIVE}
ADAM = rated(**MOMENTS, beta1_pow=0.5, beta2_pow=0.75)
BETAS = {"beta1": 0.7, "beta2": 0.8, "epsilon": 0.1}
AMSGRAD = {"amsgrad": True, "moment2_max": state((3, 4), POSITIVE)}
SKIP, RUN = ({"skip_update": np.array([flag])} for flag in (True, False))

update("sgd_", sgd, rated())
update(
    "momentum_",
    momentum,
    VELOCITY,
    {"mu": 0.9, "regularization_method": "l2_decay", "regularization_coeff": 0.2, "rescale_grad": 0.5},
    {"mu": 0.5, "use_nesterov": True},
)
update_lists(
    "merged_momentum_",
    momentum,
    VELOCITY,
    {"mu": 0.9, "regularization_method": ["l2_decay", "", "l2_decay"], "regularization_coeff": [0.1, 0.2, 0.3]},
    {"mu": 0.5, "use_nesterov": True, "rescale_grad": 0.5},
)
update_lists(
    "lars_momentum_",
    lars,
    VELOCITY,
    {"mu": 0.9, "lars_coeff": 2.0, "lars_weight_decay": [0.1, 0.0, 0.3], "epsilon": 0.1, "rescale_grad": 0.5},
    {"mu": 0.5},
)
update(
    "asgd_",
    asgd,
    lambda shape: rated(d=NONZERO)(shape) | {"y": state((3, *shape)), "n": np.array([5])},
    {},
    {"n": np.array([2])},
    {"y": state((3, 4)), "n": one(3.0)},
)
update(
    "asgd_step_",
    asgd_step,
    lambda shape: rated(d=NONZERO)(shape) | {"y": state((3, *shape)), "n": np.array([5])},
    {},
    {"n": np.array([0])},
)
update(
    "rprop_",
    rprop,
    lambda shape: {
        "prev": state(shape),
        "learning_rate": state(shape, Domain(0.05, 0.5)),
        "learning_rate_range": given([0.1, 0.4], dtype=WIDE),
        "etas": given([0.5, 1.25], dtype=WIDE),
    },
    {},
    {"prev": given(np.zeros((3, 4)), dtype=WIDE)},
)
update("adagrad_", adagrad, rated(moment=POSITIVE), {"epsilon": 0.1})
update("adadelta_", adadelta, rated(avg_squared_grad=POSITIVE, avg_squared_update=POSITIVE), {"epsilon": 0.1})
update(
    "rmsprop_",
    rmsprop,
    rated(mean_square=POSITIVE, moment=NONZERO),
    {"epsilon": 0.1, "momentum": 0.5},
    {"centered": True, "mean_grad": state((3, 4), Domain(-0.2, 0.2))},
)
update("adam_", adam, ADAM, BETAS, AMSGRAD, {"use_global_beta_pow": True}, SKIP, RUN)
update_lists("merged_adam_", adam, ADAM, BETAS)
update("adamw_", adamw, ADAM, BETAS | {"with_decay": True, "coeff": 0.3, "lr_ratio": 0.5}, AMSGRAD, SKIP)
update(
    "lamb_",
    lamb,
    ADAM,
    BETAS | {"weight_decay": 0.2},
    {"weight_decay": 0.0},
    {"weight_decay": 0.0, "always_adapt": True},
    {"weight_decay": 0.2, "param": given(np.zeros((3, 4)))},
    {"weight_decay": 0.2} | SKIP,
)
update("adamax_", adamax, rated(moment=NONZERO, inf_norm=POSITIVE, beta1_pow=0.5), BETAS)
update("adamax_step_", adamax_step, rated(moment=NONZERO, inf_norm=POSITIVE, beta1_pow=0.5), BETAS)
update(
    "nadam_",
    nadam,
    rated(**MOMENTS, momentum_decay_pow=0.5, beta2_pow=0.75, mu_product=0.25),
    BETAS | {"momentum_decay": 0.3},
    {name: state((3, 4), Domain(0.2, 0.8)) for name in ("momentum_decay_pow", "beta2_pow", "mu_product")},
)
update("radam_", radam, rated(**MOMENTS, beta1_pow=0.5), radam_after(9), radam_after(2))


def clip_factor(grads, max_norm):
    return np.array([max_norm / max(np.sqrt(sum(np.sum(grad**2) for grad in grads)), max_norm)])


def adjust_gradient(grad, param, factor, low, high, l1, l2):
    clipped = np.clip(grad * (1 if factor is None else factor.item()), low, high)
    return clipped if param is None else clipped + l1 * np.sign(param) + l2 * param


record("clip_factor_", clip_factor, case(T(1), [T(N), T(2, 3), T()], 0.5), case(T(1), [T(4)], 100.0))
record(
    "adjust_gradient_",
    adjust_gradient,
    case(T(N), T(N), T(N), one(0.5), -0.5, 0.75, 0.25, 0.5),
    case(state((2, 3)), T(2, 3), state((2, 3)), None, -np.inf, np.inf, 0.0, 0.5),
    case(T(), T(), None, None, -1.0, 1.0),
)
record(
    "adjust_master_gradient_",
    lambda grad, param, master_param, factor, low, high, l1, l2: adjust_gradient(
        grad, current(param, master_param), factor, low, high, l1, l2
    ),
    case(state((N,)), T(N), T(N), state((N,)), one(0.5), -0.5, 0.75, 0.25, 0.5).only(*HALVES),
)
