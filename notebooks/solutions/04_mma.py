import coopviz as cv

# The thread takes the low digit of i and the high digit of j, and the slot takes the other two.
answer = cv.Layout((16, 8), thread="i % 8 * 4 + j // 2", slot="i // 8 * 2 + j % 2")
