"""The baseline of the row grad/jax: the problems of grad.go, jitted.

It takes a folder that has NAME.0, NAME.1 and so on, and NAME.weights, all of float64.
For each NAME that it then reads, it prints the nanoseconds of one run, and leaves the
output and then the gradients in NAME.results.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erfc, logsumexp

DIMENSIONS = 10
SAMPLE_NANOSECONDS = 50_000_000


def black_scholes(rate: Array, vol: Array, spot: Array, strike: Array, years: Array) -> Array:
    def normal(x: Array) -> Array:
        return 0.5 * erfc(x * -(0.5**0.5))

    spread = vol * jnp.sqrt(years)
    d1 = (jnp.log(spot / strike) + (rate + vol * vol / 2) * years) / spread
    return spot * normal(d1) - strike * jnp.exp(-rate * years) * normal(d1 - spread)


def mixture(components: Array, points: Array) -> Array:
    d = DIMENSIONS
    alpha, mean, diagonal, lower = jnp.split(components, [1, 1 + d, 1 + 2 * d], axis=1)
    rows, columns = np.tril_indices(d, -1)
    factor = (jnp.exp(diagonal)[:, :, None] * jnp.eye(d)).at[:, rows, columns].set(lower)
    # One matrix product for all components is faster than centring the points for each.
    y = (points @ factor.reshape(-1, d).T).reshape(len(points), -1, d)
    y -= jnp.einsum("kij,kj->ki", factor, mean)
    terms = alpha[:, 0] + diagonal.sum(axis=1) - (y * y).sum(axis=2) / 2
    return logsumexp(terms, axis=1)


def stencil(u: Array) -> Array:
    v = u[1:-1, 1:-1]
    around = u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1]
    return v + 0.2 * (around - 4 * v) + 0.1 * (v - v * v * v)


# Each function has the shapes of its inputs, and the number of those that the gradient is by.
PROBLEMS: dict[str, tuple[Callable[..., Array], list[tuple[int, ...]], int]] = {
    "black_scholes": (black_scholes, [(), (), (-1,), (-1,), (-1,)], 5),
    "mixture": (mixture, [(-1, 1 + DIMENSIONS * (DIMENSIONS + 3) // 2), (-1, DIMENSIONS)], 1),
    "stencil": (stencil, [(1026, 1026)], 1),
}


def prepare(folder: Path, name: str) -> Callable[[], None]:
    """Compiles a problem, writes its results, and returns what runs it again."""
    function, shapes, by = PROBLEMS[name]
    inputs = [jnp.asarray(np.fromfile(folder / f"{name}.{i}").reshape(s)) for i, s in enumerate(shapes)]
    shape = jax.eval_shape(function, *inputs).shape
    weights = jnp.asarray(np.fromfile(folder / f"{name}.weights").reshape(shape))

    def both(inputs: list[Array], weights: Array, _: list[Array]) -> list[Array]:
        output, pull = jax.vjp(lambda *first: function(*first, *inputs[by:]), *inputs[:by])
        return [output, *pull(weights)]

    # The last results are donated, so that JAX too writes to memory that it has.
    jitted = jax.jit(both, donate_argnums=2, keep_unused=True)
    results = jitted(inputs, weights, [jnp.zeros_like(x) for x in [weights, *inputs[:by]]])
    np.concatenate([np.array(r).ravel() for r in results]).tofile(folder / f"{name}.results")

    def run() -> None:
        nonlocal results
        results = jax.block_until_ready(jitted(inputs, weights, results))

    return run


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    runs = {name: prepare(Path(sys.argv[1]), name) for name in PROBLEMS}
    for line in sys.stdin:
        start, count = time.perf_counter_ns(), 0
        while (elapsed := time.perf_counter_ns() - start) < SAMPLE_NANOSECONDS:
            runs[line.strip()]()
            count += 1
        print(elapsed / count, flush=True)


if __name__ == "__main__":
    main()
