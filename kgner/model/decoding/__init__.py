"""From a network's scores to spans, in array code that every backend shares."""
