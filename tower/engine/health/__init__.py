"""The health of the cluster's nodes: silence, giving up, unfitness, and the work that they leave behind."""
