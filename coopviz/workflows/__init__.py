"""Jobs that combine readers, analyses, the simulator and the GPU."""
