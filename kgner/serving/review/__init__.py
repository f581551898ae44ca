"""`kgner review`: correcting entities in a browser, and retraining on the accepted notes."""
