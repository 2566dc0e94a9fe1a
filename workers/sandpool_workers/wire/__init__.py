"""What the coordinator and a worker say to each other. Both ends import these modules, so none may load wasmtime."""
