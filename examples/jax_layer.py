"""A Gaussian process on scikit-learn's diabetes data. JAX fits its kernel through the derived gradient."""

import jax
import jax.numpy as jnp
from sklearn.datasets import load_diabetes

import tensorcalc as tc

spec = tc.parse("""
K[a,b] = exp(-sum[d](w[d] * (X[a,d] - X[b,d])**2)) + noise * delta[a,b]
L = (y[a] * inv(K)[a,b] * y[b] + logdet(K)) / 2
prediction[m] = exp(-sum[d](w[d] * (Z[m,d] - X[a,d])**2)) * inv(K)[a,b] * y[b]
""")


def main():
    X, y = (jnp.asarray((a - a.mean(0)) / a.std(0)) for a in load_diabetes(return_X_y=True))
    evidence = tc.as_jax(spec, "L", X=X[::2], y=y[::2])

    @jax.jit
    def improve(logs):
        slopes = jax.grad(lambda logs: evidence(**jax.tree.map(jnp.exp, logs)))(logs)
        return jax.tree.map(lambda value, slope: value - 0.01 * slope, logs, slopes)

    logs = {"w": jnp.full(X.shape[1], -4.0), "noise": jnp.zeros(())}
    for _ in range(50):
        logs = improve(logs)
    prediction = spec["prediction"](X=X[::2], y=y[::2], Z=X[1::2], **jax.tree.map(jnp.exp, logs))
    explained = float(1 - jnp.mean((prediction - y[1::2]) ** 2) / y[1::2].var())
    print(f"variance explained on the other half of the data: {explained:.3f}")
    return explained


if __name__ == "__main__":
    main()
