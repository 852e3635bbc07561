"""What the body of a `@prim_func` computes with: tensors, and the functions under `T`."""
