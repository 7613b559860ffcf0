import coopviz as cv

# Eight groups of four lanes hold the same columns, so there are eight copies, four lanes apart.
answer = cv.Layout(8, thread="rep * 4 + i // 2", slot="i % 2", replicate=8)
