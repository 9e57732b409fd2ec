"""What a model is trained to do: how it encodes, batches, computes its loss and predicts."""
