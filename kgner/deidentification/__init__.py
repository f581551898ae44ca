"""De-identification and other preprocessing that changes the text."""
