import coopviz as cv

# What `// 6` drops from j, `% 6` must keep.
answer = cv.Layout((8, 24), thread="i * 4 + j // 6", slot="j % 6")
