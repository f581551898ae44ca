MATCH (marker:KgnerUnfinishedLoad)
DELETE marker
