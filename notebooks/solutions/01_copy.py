import coopviz as cv

# Four neighbours share a thread, so the low digit of j is the slot.
answer = cv.Layout((8, 16), thread="i * 4 + j // 4", slot="j % 4")
