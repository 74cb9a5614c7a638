"""Three heads in four tosses, under five beliefs about the coin."""

import matplotlib.pyplot as plt

import credibly as cr

priors = [cr.Beta(1, 1), cr.Beta(0.5, 0.5), cr.Beta(0.5, 2), cr.Beta(2, 2), cr.Beta(2, 2.5)]
figure, panels = plt.subplots(1, 5, figsize=(15, 3.2), layout="constrained")
modes = []
for prior, panel in zip(priors, panels, strict=True):
    post = prior.update(successes=3, trials=4)
    low, high = post.hdi(0.9)
    modes.append(post.map)
    print(
        f"{prior!r:15} MLE {post.mle:.2f}, MAP {post.map:.2f}, 90% from {low:.2f} to {high:.2f}, "
        f"next toss heads {post.predictive().mean:.2f}"
    )
    post.plot(label="P(heads)", ax=panel).set_title(repr(prior))
figure.savefig("coin.png", dpi=100)
