"""Which of three pages converts best, and what would choosing each one cost?"""

from bayesfold import (
    Dist,
    best_of,
    beta,
    binomial,
    credible_interval,
    grid,
    maximum,
    mean,
    observe,
    on_grid,
)

RESULTS = {"A": (80, 1500), "B": (80, 1200), "C": (50, 1000)}
PRIOR = on_grid(beta(0.5, 0.5), grid(0, 1, 4001))


def rate(converted: int, visitors: int) -> Dist[float]:
    return PRIOR.pipe(observe(lambda p: binomial(visitors, p), [converted]))


if __name__ == "__main__":
    rates = {page: rate(*result) for page, result in RESULTS.items()}
    winner, top = best_of(rates), mean(maximum(*rates.values()))
    print("page  95% interval    P(best)  expected loss")
    for page, belief in rates.items():
        low, high = credible_interval(belief, 0.95)
        print(f"{page:4}  {low:.1%} to {high:.1%}  {winner(page):9.3f}  {top - mean(belief):13.5f}")
