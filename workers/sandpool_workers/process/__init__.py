"""The life of a fork server and of its workers, as processes: starting, confining and ending them."""
