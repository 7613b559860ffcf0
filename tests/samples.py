"""One thing for each view, for the tests of pictures and saved files."""

import dataclasses

import coopviz as cv

HOSTILE = "<img src=x onerror=alert(1)> %{z} {thread} </script><b>b</b> $x$ `c` [l](//x) &amp; <!--"


def mma(name="acc"):
    return cv.Layout(
        (16, 16), "i % 8 * 4 + j % 8 // 2 + rep * 32", "j // 8 * 4 + i // 8 * 2 + j % 2", replicate=2, name=name
    )


def samples(name="acc"):
    """By view; each has `name` in it, as a layout's name or else as its subject."""
    layout, rows = mma(name), cv.Layout((16, 16), "i", "j", name=name)
    memory = cv.MemoryLayout((16, 16), "i * 16 + j", name=name)

    def named(result):
        return dataclasses.replace(
            result, report=cv.Report(name, (*result.findings, cv.Finding("assumed", "note", name)))
        )

    return {
        "layout": layout,
        "collision": cv.Layout((2, 2, 4), "i * 2 + j", "k // 2", name=name),
        "memory": memory,
        "report": cv.Report(name, (cv.Finding("race", "fault", name, {"name": name}, 3),)),
        "coverage": named(cv.coverage(["j % 32", "j // 32 % 2"], {"j": 48}, rule="exact")),
        "participants": cv.participants(layout, barrier=128),
        "diff": cv.diff(layout, rows),
        "memory diff": cv.diff(memory, cv.MemoryLayout((16, 16), "i * 16 + (j ^ i)")),
        "expression diff": named(cv.diff("i * 8 + j % 4", "i * 8 + j", domain={"i": 4, "j": 8})),
        "covers": cv.covers(rows, layout),
        "banks": cv.banks(rows, memory, "float32"),
        "proof": named(cv.prove(cv.Injective(["(i * n + j) % 32"], ["i", "j"]), {"n": range(1, 20), "i": 4, "j": "n"})),
    }
