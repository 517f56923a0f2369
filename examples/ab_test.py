"""Which of three pages converts best, and what would choosing each one cost?"""

from functools import partial

from bayesfold import Density, best_of, beta, binomial, credible_interval, maximum, mean, observe

RESULTS = {"A": (80, 1500), "B": (80, 1200), "C": (50, 1000)}


def rate(converted: int, visitors: int) -> Density[float]:
    return beta(0.5, 0.5).pipe(observe(partial(binomial, visitors), [converted]))


if __name__ == "__main__":
    rates = {page: rate(*result) for page, result in RESULTS.items()}
    winner, top = best_of(rates), mean(maximum(*rates.values()))
    print("page  95% interval    P(best)  expected loss")
    for page, belief in rates.items():
        low, high = credible_interval(belief, 0.95)
        print(f"{page:4}  {low:.1%} to {high:.1%}  {winner(page):9.3f}  {top - mean(belief):13.5f}")
