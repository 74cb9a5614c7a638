"""A taxi charges 7 plus 0.8 a kilometre, and only the whole part of each fare is noted.

On rides of 2 to 21 whole kilometres the notes lose 0.4 on average,
so the line to find is 6.6 + 0.8 x.
"""

import numpy as np
from matplotlib import pyplot

import credibly as cr

rng = np.random.default_rng(0)


def rides(count):
    kilometres = rng.integers(2, 22, count)
    return kilometres, (70 + 8 * kilometres) // 10


kilometres, fares = rides(6)
print(cr.fit(kilometres, fares).summary(), end="\n\n")

first = post = cr.posterior(kilometres, fares)
for count in 20, 200:
    post = post.update(*rides(count))
    print(f"After {post.n_rows} rides: fare = {post.intercept:.2f} + {post.coef[0]:.3f} km")
print(f"\n{post.summary()}\n")

low, high = post.predictive([12]).interval(0.95)[0]
print(f"With probability 95%, a 12 km ride is noted as {low:.1f} to {high:.1f}.")

figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for result, panel in zip([first, post], panels, strict=True):
    result.plot.fit(span=(0, 23), ax=panel)
    panel.set(title=f"After {result.n_rows} rides", xlabel="kilometres", ylabel="fare")
figure.savefig("taxi.png", dpi=110)
print("The bands are drawn in taxi.png.")
