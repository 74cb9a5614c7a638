"""Does a new page convert more visitors than the old one? The counts are made up."""

import credibly as cr

prior = cr.Beta(1, 1)
old = prior.update(successes=120, trials=2400)
new = prior.update(successes=149, trials=2380)

low, high = new.lift(old).interval(0.95)
print(f"P(the new page is better) = {new.probability_above(old):.3f}")
print(f"Its lift is between {low:+.0%} and {high:+.0%}, with probability 95%.")
for name, chosen, other in ("old", old, new), ("new", new, old):
    print(f"The {name} page risks {1000 * chosen.expected_loss(other):.2f} sales in 1,000.")

ax = new.plot(label="the new page's conversion rate")
ax.axvspan(*old.interval(), color="0.9", zorder=0, label="the old page's, 95%")
ax.legend()
ax.figure.savefig("ab_test.png", dpi=110)
