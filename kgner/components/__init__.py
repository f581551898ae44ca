"""The components of a pipeline. Each assigns fields of a batch of documents."""
