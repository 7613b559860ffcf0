"""Random index expressions, and plain Python as their oracle."""

import itertools


def points(domain):
    """Every point in order. Extents are ints, ranges, or text in earlier names."""
    found = [{}]
    for name, extent in domain.items():
        found = [point | {name: v} for point in found for v in _values(extent, point)]
    return found


def _values(extent, point):
    return extent if isinstance(extent, range) else range(value(extent, point))


def value(text, point):
    return eval(str(text), {"min": min, "max": max}, point)


def values(texts, domain):
    codes = [compile(str(text), "<expr>", "eval") for text in texts]
    return [tuple(eval(code, {}, point) for code in codes) for point in points(domain)]


def random_domain(random):
    n = random.choice([range(1, 6), range(2, 9, 3), range(3, 4)])
    return {
        "n": n,
        "i": random.choice([1, 4, 6, range(-3, 3), range(2, 11, 2)]),
        "j": random.choice([3, 8, "n", "n + 1"]),
    }


def random_index(random, depth=3, bits=True):
    if depth == 0:
        return random.choice(["i", "j", "i", "j", "(i * n + j)", "(i * 8 + j)"])
    a, b = (random_index(random, d, bits) for d in (depth - 1, random.randrange(depth)))
    c = random.choice([2, 3, 4, 6, 8, 16])
    forms = [f"({a} // {c})", f"({a} % {c})"] * 3 + [f"({a} * {c} + {b})", f"({a} + {b})", f"({c} - {a})"]
    forms += [f"({a} + {c})", f"({a} * {c})", f"({a} // n)", f"({a} % n)", f"({a} // {c} * {c} + {a} % {c})"]
    return random.choice(forms + [f"({a} ^ {b})", f"({a} & {c})", f"({a} << 3 | {b})", f"min({a}, {b})"] * bits)


def first_collision(texts, domain):
    """The smallest pair of points that share n and all values."""
    rows = [(point, (point["n"], *image)) for point, image in zip(points(domain), values(texts, domain), strict=True)]
    return next(((p, q) for (p, a), (q, b) in itertools.combinations(rows, 2) if a == b), None)
