import coopviz as cv

# The bank is j ^ i, which takes all 32 values along a row and along a column. (j + i) % 32 works too.
answer = cv.MemoryLayout((32, 32), "i * 32 + (j ^ i)")
