"""The probability monad, likelihoods, and what can be asked of any distribution."""
