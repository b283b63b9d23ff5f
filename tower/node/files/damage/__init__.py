"""Works out, in a worker process, what a destructive command would really lose."""
