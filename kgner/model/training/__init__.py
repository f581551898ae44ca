"""From labelled documents to a trained model."""

CHECKPOINT_FILE = "checkpoint.pt"
