"""Logistic regression on scikit-learn's breast cancer data, by Newton's method with the derived Hessian."""

import numpy as np
from scipy.optimize import minimize
from sklearn.datasets import load_breast_cancer

import tensorcalc as tc

spec = tc.parse("""
z[n] = X[n,d] * w[d] + b
L = sum[n](log(1 + exp(-y[n] * z[n]))) + w[d] * w[d] / 2
""")


def main():
    X, label = load_breast_cancer(return_X_y=True)
    X, y = (X - X.mean(0)) / X.std(0), 2 * label - 1
    problem = tc.as_scipy(spec, "L", wrt=["w", "b"], X=X[::2], y=y[::2])
    fit = minimize(problem.fun, problem.x0, jac=problem.jac, hess=problem.hess, method="trust-exact")
    accuracy = np.mean(np.sign(spec["z"](X=X[1::2], **problem.unpack(fit.x))) == y[1::2])
    print(f"{fit.nit} Newton steps; accuracy on the other half of the data: {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    main()
