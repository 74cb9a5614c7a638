"""The mean height of a team, as its members are measured. The heights are simulated."""

import matplotlib.pyplot as plt
import numpy as np

import credibly as cr

heights = np.random.default_rng(0).normal(182, 7, size=300)
prior = cr.Normal(170, 3)

figure, panels = plt.subplots(1, 5, figsize=(15, 3.2), layout="constrained")
post, seen, shares = prior, 0, []
for count, panel in zip([1, 3, 10, 30, 300], panels, strict=True):
    post, seen = post.update(heights[seen:count], sigma=7), count
    shares.append((post.map - prior.map) / (post.mle - prior.map))
    print(
        f"{count:3} measured: mean {post.mle:.1f}, MAP {post.map:.1f}, {shares[-1]:.0%} of the way"
    )
    post.plot(label="mean height (cm)", ax=panel).set_title(f"{count} measured")
figure.savefig("heights.png", dpi=100)
