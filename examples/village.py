"""Eight of the first ten people that you meet in a village are women. Are 80% of its people?"""

import credibly as cr

# Nearly every village is within a tenth of one half.
prior = cr.Beta(50, 50)
post = prior.update(successes=8, trials=10)

print(f"Maximum likelihood says {post.mle:.2f}. With the prior, the mode is {post.map:.2f}.")
print(f"The prior gave eight or more women a chance of {1 - prior.predictive(10).cdf(7):.2f}.")
print(f"Had it been 800 of 1,000, it would be {prior.update(successes=800, trials=1000).map:.2f}.")
post.plot(label="share of women").figure.savefig("village.png", dpi=110)
