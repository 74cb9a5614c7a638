"""A noisy sine with a gap in it. Least squares overfits, and the evidence picks a degree."""

import matplotlib.pyplot as plt
import numpy as np

import credibly as cr

rng = np.random.default_rng(3)
x = np.concatenate([rng.uniform(0, 0.35, 10), rng.uniform(0.7, 1, 10)])
y = np.sin(2 * np.pi * x) + rng.normal(0, 0.2, size=20)

overfit = cr.fit(x, y, basis=cr.Polynomial(12))
models = {d: cr.posterior(x, y, basis=cr.Polynomial(d), prior="evidence") for d in range(1, 13)}
print(cr.compare({f"degree {d}": models[d] for d in (1, 2, 3, 5, 8, 12)}), end="\n\n")
degree = max(models, key=lambda d: models[d].log_evidence)

grid = np.linspace(x.min(), x.max(), 200)
errors = {
    name: cr.metrics.rmse(np.sin(2 * np.pi * grid), model.predict(grid))
    for name, model in [("least squares", overfit), ("posterior", models[degree])]
}
print(f"The evidence picks degree {degree}. Errors from the true curve:")
print(", ".join(f"{name} {error:.2f}" for name, error in errors.items()))

bumps = cr.posterior(x, y, basis=cr.GaussianBasis(12), prior="evidence")
widths = bumps.predictive([0.52, 0.2], noise=False).sd
print(
    f"With bumps, the curve's sd is {widths[0]:.2f} in the gap and {widths[1]:.2f} among the data."
)

figure, panels = plt.subplots(2, 2, figsize=(11, 7.5), layout="constrained")
shown = {
    "Least squares, degree 12": overfit,
    f"Posterior, degree {degree}": models[degree],
    "Posterior, 12 bumps": bumps,
}
for (title, model), panel in zip(shown.items(), panels.flat, strict=False):
    model.plot.fit(ax=panel).set(title=title, xlabel="x", ylim=(-2.5, 2.5))
panels[1, 1].plot(list(models), [model.log_evidence for model in models.values()], "o-")
panels[1, 1].set(xlabel="degree", ylabel="log evidence")
figure.savefig("curve.png", dpi=100)
