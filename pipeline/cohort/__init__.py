"""Many cases: their names, their result folders, and the processes that work through them."""
