"""All that a job learnt of the world, written down so that it can be run again exactly."""
