"""The trainable model: knowledge features, network, decoding, training, inference and export."""
