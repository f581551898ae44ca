"""The one network, with five slots: encoder, knowledge, fusion, context and head."""
