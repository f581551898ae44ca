MATCH (marker:KgnerUnfinishedLoad)
RETURN count(marker) AS loads
