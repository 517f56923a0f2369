"""A rare disease, as symptoms come in one at a time. Only the stiff neck is from the textbook."""

from bayesfold import bernoulli
from bayesfold.network import RV, query, rv

meningitis = rv(bernoulli(1 / 50_000), name="meningitis")
flu = rv(bernoulli(0.03), name="flu")


def symptom(name: str, with_meningitis: float, with_flu: float, otherwise: float) -> RV[bool]:
    def chance(ill: bool, has_flu: bool) -> bernoulli:
        return bernoulli(with_meningitis if ill else with_flu if has_flu else otherwise)

    return rv(chance, meningitis, flu, name=name)


SYMPTOMS = [
    symptom("stiff neck", 0.5, 0.05, 0.05),
    symptom("fever", 0.9, 0.8, 0.01),
    symptom("headache", 0.85, 0.6, 0.1),
    symptom("dread of light", 0.6, 0.02, 0.005),
]

if __name__ == "__main__":
    for count, latest in enumerate(SYMPTOMS, 1):
        seen = [sign.eq(True) for sign in SYMPTOMS[:count]]
        ill, has_flu = query(meningitis, given=seen)(True), query(flu, given=seen)(True)
        print(f"+ {latest.name:15} meningitis {ill:.4f}   flu {has_flu:.4f}")
