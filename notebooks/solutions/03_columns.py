import coopviz as cv

# Each column gets eight consecutive threads, so a warp holds four whole columns.
answer = cv.Layout((16, 16), thread="j * 8 + i // 2", slot="i % 2")
